"""Formulas, scenarios, waypoints, gains and replanning, and the check of a cost over a whole run."""

import pickle

import numpy as np
import pytest
from scenes import G, block

import stiction
from stiction.testing import assert_gradient

MASS = """<mujoco><option timestep="0.02" gravity="0 0 0"/><worldbody>
<body name="m"><joint name="j" type="slide" axis="1 0 0"/><geom size="0.1" mass="1"/></body></worldbody></mujoco>"""


def transfer():
    task = stiction.Task(stiction.from_xml(MASS), 1.0)
    task.add_control("j.tau", knots=4)
    task.add_cost("j.tau", at="running")
    task.add_constraint(formula="[m.x - start(m.x) - 1, m.vx]", target=0.0)
    return task


def test_a_task_with_everything_pickles_and_solves():
    task = transfer()
    task.add_waypoint(1.0, {"m.x": 1.0})
    task.add_scenario({"j.q": 5.0})
    task.add_scenario({"j.q": -5.0})
    plan = stiction.optimize(pickle.loads(pickle.dumps(task)))
    assert plan.goals_met and plan.cost == pytest.approx(12, rel=1e-3)
    assert [own["set"] for own in plan.scenarios] == [{"j.q": 5.0}, {"j.q": -5.0}]
    with pytest.raises(stiction.InputError, match=r"character 7 .*\n.*\n {8}\^"):
        task.add_cost(formula="m.x + n.x")


def test_gains_hold_a_batch_of_other_masses_to_the_plan(tmp_path):
    plan = pickle.loads(pickle.dumps(stiction.optimize(transfer())))
    plan.gains().save(tmp_path / "gains.json")
    gains, masses = pickle.loads(pickle.dumps(stiction.Gains.load(plan.scene, tmp_path / "gains.json"))), [0.7, 1.3]
    assert gains.gains.shape == (50, 1, 2) and np.array_equal(gains.u[:, 0], plan.controls["j.tau"])
    assert np.allclose(stiction.rollout(plan.scene, gains=gains, set={"m.mass": masses})["j.q"][:, -1], 1, atol=0.03)
    scene = plan.scene.copy()
    scene["j.q"] = 0.01
    assert np.allclose(gains.control(scene), gains.u[0] + gains.gains[0] @ [0.01, 0])
    assert abs(plan.gains({"j.q": 100.0}).gains[0, 0, 0]) > 3 * abs(gains.gains[0, 0, 0])


def test_replanning_tracks_a_reference_despite_a_wrong_mass():
    world, times = stiction.from_xml(MASS), np.arange(300) / 100
    task = stiction.Task(world, 0.4)
    task.add_control("j.tau")
    task.add_cost("m.x", reference=(times, 1 - np.cos(times)), weight=1e5, tolerance=0.01)
    task.add_cost("j.tau", at="running")
    plan, world["m.mass"] = stiction.optimize(task), 1.5
    for _ in range(50):
        world["j.tau"] = plan.controls["j.tau"][0]
        world.step(steps=2)
        plan = task.replan(world.state, plan, max_iterations=3)
    assert world["m.x"] == pytest.approx(1 - np.cos(2), abs=5e-3)


@pytest.mark.filterwarnings("ignore::stiction.StictionWarning")
def test_a_cost_of_a_whole_run_is_checked_by_its_controls():
    scene, pushes = block(), {"block.fx": np.linspace(1, 3, 40)}

    def cost(run, factor=2):
        x = run["block.x"]
        return 1e3 * (x**2).sum(), {"block.x": 1e3 * factor * x}

    found = assert_gradient(scene, "block.x", "friction", cost=cost, controls=pushes)
    assert [own.wrt for own in found.entries[:2]] == ["friction", "block.fx in step 0"] and len(found.entries) == 7
    # While it slides, a unit of friction moves it back by g t² / 2.
    run = stiction.rollout(scene, controls=pushes)
    assert found.entries[0].derivative == pytest.approx(-1e3 * G * run["block.x"] @ run.time**2, rel=1e-6)
    assert_gradient(
        scene, "block.x,block.fx", cost=lambda run: np.sin(run["block.x"] @ run["block.fx"]), controls=pushes
    )
    with pytest.raises(AssertionError, match="friction.*disagrees"):
        assert_gradient(scene, "block.x", "friction", cost=lambda run: cost(run, 2.1), controls=pushes)
    with pytest.raises(ZeroDivisionError):
        stiction.check(scene, "block.x", cost=lambda run: 1 / 0, controls=pushes)

    # At the edge of slipping, more friction changes nothing, and less does.
    scene.set({"block.vx": 0, "friction": 0.5, "block.fx": 0.5 * G})
    edge = {"steps": 50, "cost": lambda run: 1e3 * run["block.x"].sum()}
    with pytest.raises(AssertionError, match="kink"):
        assert_gradient(scene, "block.x", "friction", **edge)
    assert assert_gradient(scene, "block.x", "friction", allow_kinks=True, **edge).entries[0].verdict == "kink"


def test_gradient_smoothing_reaches_every_gradient_call():
    scene = block()
    scene.set({"block.vx": 0, "block.fx": 1})
    scene.gradient_smoothing = 1e-4
    slope = stiction.grad(scene, "block.x", "block.fx", 50)
    assert abs(slope.values[0]) < 1e-9 and slope.derivatives[0, 0] > 1e-5
    assert stiction.reverse(scene, {"block.x": 1}, "block.fx", 50).by_quantity[0] == pytest.approx(
        slope.derivatives[0, 0]
    )
