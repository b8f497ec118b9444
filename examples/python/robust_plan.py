"""Fits a friction to one noisy slide, and plans a shove that stops a block short of an edge for any likely value.

The recording is synthetic. The plan for the fitted value alone goes over the edge if the friction is a little lower.
"""

from pathlib import Path

import numpy as np

import stiction

EDGE = 0.5

scene = stiction.load(Path(__file__).parents[1] / "data/slide.xml")
scene.timestep = 0.01
times = np.arange(30) / 100
noise = np.random.default_rng(0).normal(0, 0.002, times.size)
fit = stiction.identify(scene, {"time": times, "block.x": 2 * times - 0.3 * 9.81 * times**2 / 2 + noise}, "friction")
print(f"The friction is {fit['friction'].value:.3f}, within {np.round(fit['friction'].interval, 3)}.")


def share_over_the_edge(is_robust: bool) -> float:
    task = stiction.Task(fit.scene, 1.2)
    task.add_variable("block.vx", start=1.0, min=0.0)
    task.add_cost("block.x", target=EDGE, tolerance=0.15)
    task.add_constraint("block.x", max=EDGE)
    if is_robust:
        task.add_scenarios(fit, 40)
    plan = stiction.optimize(task)
    assert plan.goals_met
    fresh = [values["friction"] for values in fit.draw(400, seed=1)]
    ends = stiction.rollout(plan.scene, plan.steps, of="block.x", set={"friction": fresh})["block.x"][:, -1]
    return float(np.mean(ends > EDGE))


alone, robust = share_over_the_edge(False), share_over_the_edge(True)
print(
    f"On fresh draws, the plan for that value goes over in {alone:.0%}, and the plan for 40 scenarios in {robust:.0%}."
)
assert alone > 0.4 and robust < 0.1
