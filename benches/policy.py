"""What a step costs when a policy chains it, over a step of one long rollout, forwards and back, on a batch of 32.

The policy is left out, so that only the simulator's own share is timed. The scenes are Gymnasium's hopper and ant.
"""

import timeit
import warnings
from collections.abc import Callable
from pathlib import Path

import gymnasium
import jax
import numpy as np
import torch

import stiction
import stiction.jax
import stiction.torch

ASSETS = Path(gymnasium.__file__).parent / "envs/mujoco/assets"
BATCH, STEPS = 32, 100


def in_torch(scene: stiction.Scene, controls: np.ndarray) -> list[Callable[[], object]]:
    simulator, given = stiction.torch.Simulator(scene), torch.tensor(controls, requires_grad=True)

    def chained() -> None:
        state = simulator.state()
        for row in given.unbind(1):
            state = simulator.step(state, row)
        state.qpos.sum().backward()

    return [chained, lambda: simulator.rollout(simulator.state(), given).final.qpos.sum().backward()]


def in_jax(scene: stiction.Scene, controls: np.ndarray) -> list[Callable[[], object]]:
    simulator = stiction.jax.Simulator(scene)
    start = jax.tree.map(lambda own: jax.numpy.tile(own, (BATCH, 1)), simulator.state())

    def chained(given: jax.Array) -> jax.Array:
        return jax.lax.scan(lambda state, row: (simulator.step(state, row), None), start, given.swapaxes(0, 1))[
            0
        ].qpos.sum()

    gradients = [
        jax.jit(jax.grad(own)) for own in (chained, lambda given: simulator.rollout(start, given).final.qpos.sum())
    ]
    return [lambda own=own: own(controls).block_until_ready() for own in gradients]


if __name__ == "__main__":
    warnings.simplefilter("ignore", stiction.StictionWarning)
    for name in ("hopper", "ant"):
        scene = stiction.load(ASSETS / f"{name}.xml")
        scene.step(steps=100)
        controls = np.random.default_rng(0).uniform(-0.3, 0.3, (BATCH, STEPS, scene.nu))
        print(f"{name}: a memory of {len(stiction.torch.Simulator(scene).state().memory)} words")
        for framework in (in_torch, in_jax):
            calls = framework(scene, controls)
            times = np.min([[timeit.timeit(call, number=1) for call in calls] for _ in range(12)], axis=0) / STEPS * 1e6
            print(f"  {framework.__name__}: {times[0]:.0f} µs over {times[1]:.0f} µs is {times[0] / times[1]:.2f}")
