"""Trains a small network to push a block to any goal, by backpropagating through sliding friction."""

from pathlib import Path

import torch

import stiction
from stiction.torch import Simulator

DECISIONS, STEPS_EACH = 10, 5

scene = stiction.load(Path(__file__).parents[1] / "data/slide.xml")
scene.set({"friction": 0.3, "timestep": 0.02})
simulator = Simulator(scene, inputs="block.fx")

torch.manual_seed(0)
policy = torch.nn.Sequential(torch.nn.Linear(2, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))


def misses(goals: torch.Tensor) -> torch.Tensor:
    """How far from each goal the policy leaves the block after a second."""
    state = simulator.state(torch.float32)
    for _ in range(DECISIONS):
        seen = torch.stack(torch.broadcast_tensors(goals - state.qpos[..., 0], state.qvel[..., 0]), dim=-1)
        # The 4 N move the block from the first try on, so that there is a gradient.
        force = 4.0 + 3.0 * policy(seen)
        state = simulator.rollout(state, force[:, None, :].expand(-1, STEPS_EACH, -1)).final
    return state.qpos[:, 0] - goals


optimizer, tests = torch.optim.Adam(policy.parameters(), lr=0.01), torch.linspace(0.3, 1.0, 8)
before = misses(tests).abs().mean().item()
for _ in range(120):
    optimizer.zero_grad()
    misses(0.3 + 0.7 * torch.rand(8)).square().mean().backward()
    optimizer.step()
after = misses(tests).abs().mean().item()
print(f"The mean miss fell from {before:.3f} m to {after:.3f} m.")
assert after < 0.03
