"""What Python adds to Rust's times, what a second core gives, and how soon a cold process has a gradient."""

import json
import subprocess
import sys
import time
import timeit
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

import stiction

SCENES = Path(__file__).parent / "mujoco/scenes"


def best(call: Callable[[], object], number: int = 1, repeat: int = 30) -> float:
    """The least time of a call, in microseconds."""
    return min(timeit.repeat(call, number=number, repeat=repeat)) / number * 1e6


def rollout_over_rust(name: str) -> float:
    """A 1,000-step rollout that returns every state, over the bare Rust steps of the same build."""
    path = SCENES / f"{name}.xml"
    line = [
        sys.executable,
        "-m",
        "stiction",
        "bench",
        str(path),
        "--key=start",
        "--steps=1000",
        "--only=step",
        "--json",
    ]
    scene, rust, python = stiction.load(path, key="start"), [], []
    for _ in range(3):
        rust.append(1000 * json.loads(subprocess.check_output(line))["step_us"])
        python.append(best(lambda: stiction.rollout(scene, 1000)))
    return min(python) / min(rust)


def added_by_a_step_call() -> list[float]:
    """Without controls and with them (µs), on a standing quadruped."""
    scene = stiction.load(SCENES / "quadruped.xml", key="start")
    scene.step(steps=5000)
    ctrl, times = np.array(scene.ctrl), []
    for _ in range(5):
        calls = [best(scene.step, 200), best(lambda: scene.step(ctrl), 200)]
        times.append([*calls, best(lambda: scene.step(steps=2000), repeat=3) / 2000])
    *calls, bare = np.min(times, axis=0)
    return [call - bare for call in calls]


def second_core() -> float:
    """The speed of a batch of 128 on two threads, over that on one."""
    scene, times = stiction.load(SCENES / "quadruped.xml", key="start"), []
    for threads in (1, 2) * 4:
        stiction.set_threads(threads)
        times.append(best(lambda: stiction.rollout(scene, 500, set={"friction": np.linspace(0.5, 1, 128)}), repeat=1))
    return min(times[::2]) / min(times[1::2])


def first_gradient() -> float:
    """Seconds from starting Python to a gradient through 500 steps of the humanoid."""
    load = f"stiction.load({str(SCENES / 'humanoid.xml')!r}, key='start')"
    began = time.perf_counter()
    subprocess.run(
        [sys.executable, "-Wignore", "-c", f"import stiction; stiction.grad({load}, 'energy', 'friction', 500)"],
        check=True,
    )
    return time.perf_counter() - began


if __name__ == "__main__":
    warnings.simplefilter("ignore", stiction.StictionWarning)
    for name in ("cube", "quadruped", "humanoid"):
        print(f"{name}: a rollout takes {rollout_over_rust(name):.3f} times Rust's")
    print("A step call adds {:.2f} µs, and {:.2f} µs with controls".format(*added_by_a_step_call()))
    print(f"Two threads are {second_core():.2f} times as fast as one")
    print(f"The first gradient arrives after {first_gradient():.2f} s")
