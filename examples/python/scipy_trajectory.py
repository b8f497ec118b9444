"""Finds the push that slides a block half a metre with little effort, by SciPy's L-BFGS-B on reverse-mode gradients."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

import stiction

STEPS, GOAL, EFFORT = 100, 0.5, 1e-4

scene = stiction.load(Path(__file__).parents[1] / "data/slide.xml")
scene.set({"friction": 0.3, "timestep": 0.01})


def cost(push: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
    """The cost of a force at each step, with its gradient."""
    controls = {"block.fx": push}
    miss = stiction.rollout(scene, controls=controls, of="block.x")["block.x"][-1] - GOAL
    # The weight is the cost's slope by the final place.
    by_push = stiction.reverse(scene, {"block.x": 2 * miss}, controls=controls).by_control[:, 0]
    return miss**2 + EFFORT * np.mean(push**2), by_push + 2 * EFFORT * push / STEPS


# The guess has to move the block: the exact gradient of a stuck one is zero.
result = minimize(cost, np.full(STEPS, 5.0), jac=True, method="L-BFGS-B", bounds=[(-8, 8)] * STEPS, tol=1e-12)
reached = stiction.rollout(scene, controls={"block.fx": result.x})["block.x"][-1]
print(f"After {result.nit} iterations the block ends at {reached:.4f} m, pushed with up to {result.x.max():.2f} N.")
assert abs(reached - GOAL) < 2e-3 and result.x[0] > result.x[-1]
