"""The NumPy interface, against closed forms."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from scenes import ROOT, G, ball, block, cart, scene, slid, slides

import stiction


def test_quantities_are_read_and_set_by_name():
    own = block()
    own["block.x"] = 1.5
    own.qvel = [0, 1, 0, 0, 0, 0]
    assert own.get("block.x,block.vy,friction").tolist() == [1.5, 1, 0.3]
    assert (own.qpos[0], own.unit("block.vy"), own.nq) == (1.5, "m/s", 7)
    with pytest.raises(ValueError, match="read-only"):
        own.qpos[0] = 2


def test_a_rollout_slides_to_rest_and_has_the_bits_of_its_steps():
    own = block()
    run = stiction.rollout(own, time=1.0)
    assert run["block.x"] == pytest.approx(slid(run.time), abs=1e-5)
    state = own.state
    for _ in range(500):
        own.step()
        state = stiction.step(block(), state)
    assert np.array_equal(own.qpos, run.qpos[-1]) and np.array_equal(state.qvel, run.final.qvel)


def test_controls_come_in_every_form(tmp_path):
    pushes = np.r_[np.full(50, 2.0), np.zeros(50)]
    table = {"time": [0, 0.1], "motor.u": [2, 0]}
    pd.DataFrame(table).to_csv(tmp_path / "push.csv", index=False)
    for controls in [pushes[:, None], {"motor.u": pushes}, table, pd.DataFrame(table), tmp_path / "push.csv"]:
        assert stiction.rollout(cart(), 100, controls=controls)["rail.qd"][-1] == pytest.approx(0.2)
    assert stiction.rollout(cart(), controls=pushes[:, None], inputs="cart.fx").qvel[-1] == pytest.approx(0.2)
    own = cart()
    own.step([2], steps=25)
    own.step(np.array([2.0]), steps=25)
    assert own["rail.qd"] == pytest.approx(0.2)


def test_a_batch_has_the_bits_of_its_members():
    friction, start = np.array([0.25, 0.3, 0.4]), block().state
    start = start.replace(qvel=start.qvel * np.array([[1.0], [0.5], [0.8]]))
    batch = stiction.rollout(block(), 500, of="block.x", set={"friction": friction}, state=start)
    assert batch["block.x"][:, -1] == pytest.approx(slid(1, friction, start.qvel[:, 0]), abs=1e-5)
    alone = stiction.rollout(block(), 500, of="block.x", set={"friction": 0.3, "block.vx": 1.0})
    assert np.array_equal(batch.values[1], alone.values)


def test_derivatives_match_closed_forms():
    friction = np.array([0.3, 0.4])
    for mode in ["forward", "reverse", None]:
        gradient = stiction.grad(block(), "block.x", "friction", time=1, set={"friction": friction}, mode=mode)
        assert gradient["block.x", "friction"] == pytest.approx(-2 / (friction**2 * G), rel=5e-3)
    h = 0.002
    step = stiction.jacobians(cart(), "cart.mass", ctrl=[[1.0], [2.0]])
    assert np.allclose(step.by_state, [[1, h], [0, 1]]) and np.allclose(step.by_control, [[h * h / 2], [h]])
    assert step.by_quantity[:, 1, 0] == pytest.approx([-h, -2 * h])
    swept = stiction.reverse(cart(), {"rail.q": 1.0, "rail.qd": np.eye(11)[5]}, controls=np.ones((10, 1)))
    assert swept.by_control[:, 0] == pytest.approx(h * h * (9.5 - np.arange(10)) + h * (np.arange(10) < 5))
    assert stiction.check(ball(), "ball.x,ball.z", "ball.vz,restitution", 50)


def test_a_zero_gradient_is_explained():
    with pytest.warns(stiction.StictionWarning, match="stuck"):
        stiction.grad(block(), "block.x", "block.fx", 10, set={"block.vx": 0})


def test_recordings_are_paths_dicts_and_frames(tmp_path):
    first, second, third, fourth = slides(4)
    pd.DataFrame(first).to_csv(tmp_path / "a.csv", index=False)
    clock = pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(third["time"], "s")
    dated = pd.DataFrame({"X": 1000 * third["block.x"]}, index=clock)
    logged = pd.DataFrame({"time (ns)": 17 * 10**17 + np.arange(60) * 10**7, "block.x": fourth["block.x"]})
    data = [tmp_path / "a.csv", second, dated, logged]
    fit = stiction.identify(block(), data, {"friction": (0.6, 0, 2)}, columns={"X": "block.x [mm]"}, holdout=0.25)
    assert fit.converged and fit["friction"].value == pytest.approx(0.3, rel=2e-3)
    assert fit["friction"].interval[0] < fit["friction"].value == fit.scene["friction"]
    assert max(own["misfit"]["m"]["rms"] for own in fit.recordings) < 2e-4
    fit.save(tmp_path / "fitted.xml")
    assert stiction.load(tmp_path / "fitted.xml")["friction"] == fit["friction"].value


def least_effort():
    task = stiction.Task(cart(), 1.0)
    task.add_control("motor.u", knots=3)
    task.add_cost("motor.u", at="running")
    task.add_constraint("rail.q", target=0.5)
    task.add_constraint("rail.qd", target=0)
    return task


def test_a_plan_is_optimal_replays_and_resumes(tmp_path):
    plan = stiction.optimize(pickle.loads(pickle.dumps(least_effort())))
    assert plan.converged and plan.cost == pytest.approx(12 * 0.5**2, rel=1e-3)
    plan.save(tmp_path / "plan.csv")
    for controls in [plan.controls, tmp_path / "plan.csv"]:
        run = stiction.rollout(plan.scene, plan.steps, controls=controls)
        assert run["rail.q"][-1] == plan.constraints[0]["value"]
    with pytest.warns(stiction.StictionWarning):
        resumed = stiction.optimize(least_effort(), start_from=plan, max_iterations=1)
    assert resumed.cost == pytest.approx(plan.cost, rel=1e-12) and resumed.max_violation <= 1e-4
    assert stiction.optimize(ROOT / "examples/tasks/two_balls.toml", method="lbfgs").cost < 1.3967


def test_results_pickle_and_show_their_pages():
    own = ball()
    own.step(steps=20)
    copy = pickle.loads(pickle.dumps(own))
    assert np.array_equal(stiction.rollout(copy, 50).values, stiction.rollout(own, 50).values)
    fit = stiction.identify(block(), slides(1), "friction=0.5")
    for result, words in [
        (stiction.rollout(own, 9), "9 steps"),
        (fit, "95%"),
        (stiction.optimize(least_effort()), "Cost"),
    ]:
        again = pickle.loads(pickle.dumps(result))
        assert words in repr(again) and again.to_html() == result.to_html()
        assert again._repr_html_().startswith("<iframe") and "<script" not in again._repr_html_()


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda: block()["blok.x"], "did you mean `block`"),
        (lambda: block().set({"friction": -1}), "friction"),
        (lambda: block().set({"friction": "high"}), "real numbers"),
        (lambda: cart().step([1, 2]), r"expected \(1,\)"),
        (lambda: cart().step(np.array([np.nan])), "finite"),
        (lambda: cart().step(steps=-1), "whole number"),
        (lambda: stiction.load("nowhere.xml"), "no such file"),
        (lambda: stiction.rollout(cart()), "give `steps`"),
        (lambda: stiction.rollout(cart(), 2**60), "the most is 1e9"),
        (lambda: stiction.rollout(cart(), controls=np.zeros((5, 2))), r"expected \(5, 1\)"),
        (lambda: stiction.rollout(cart(), controls={"cart.mass": [1.0]}), "cannot be a control"),
        (lambda: stiction.rollout(cart(), controls=np.zeros((2, 5, 1)), set={"rail.q": [1, 2, 3]}), "batch sizes"),
        (lambda: stiction.rollout(block(), 1, set={"friction": [0.1, -1]}), "member 1"),
        (lambda: stiction.rollout(block(), 1, state=cart().state), r"qpos has the shape \(1,\)"),
        (lambda: stiction.step(cart(), cart().state.replace(memory=cart().state.memory + 1)), "memory was changed"),
        (lambda: stiction.identify(block(), {"time": [0, 1], "block.x": [0]}, "friction"), "one length"),
        (lambda: stiction.identify(block(), slides(1), "friction", prior={"restitution": (0, 1)}), "not fitted"),
        (lambda: least_effort().add_cost("rail.q", at=3.0), "outside the task"),
    ],
)
def test_bad_input_says_what_was_expected(call, words):
    with pytest.raises(stiction.InputError, match=words):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda: block().step(steps=10**9),
        lambda: stiction.rollout(block(), 10**8, of=[]),
        lambda: stiction.grad(block(), "block.x", "friction", 10**9),
        lambda: stiction.optimize(ROOT / "examples/tasks/quadruped.toml", restarts=1000),
        lambda: stiction.identify(block(), {"time [s]": [0, 5000, 10000], "block.x": [0, 1, 2]}, "friction"),
    ],
)
def test_long_calls_let_other_threads_run_and_stop_on_ctrl_c(call, request):
    # A shell's background job starts with SIGINT ignored, and Python then installs no handler.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    # The timer's thread needs the GIL to send the signal.
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        call()


def slide_in_a_batch(_):
    return stiction.rollout(block(), 500, set={"friction": [0.3, 0.4]})["block.x"][0, -1]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_threads_of_its_own():
    expected = slide_in_a_batch(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(slide_in_a_batch, [0]).get(120) == [expected]


def test_a_ball_joint_has_its_quaternion_in_qpos():
    own = scene('<body><joint name="j" type="ball"/><geom size=".1"/></body>', **{"j.wz": 1.0})
    run = stiction.rollout(own, 500)
    assert run["j.rz"][-1] == pytest.approx(1) and run.qpos[-1] == pytest.approx([np.cos(0.5), 0, 0, np.sin(0.5)])


def test_the_package_has_the_command():
    line = [sys.executable, "-m", "stiction", "info"]
    assert subprocess.run([*line, ROOT / "examples/data/slide.xml"], capture_output=True).returncode == 0
    assert subprocess.run([*line, "nowhere.xml"], capture_output=True).returncode == 2


def test_a_pickle_of_the_first_format_still_opens():
    stored = pickle.loads((ROOT / "tests/data/format-1/scene.pickle").read_bytes())
    assert stiction.rollout(stored, time=1.0)["block.x"][-1] == pytest.approx(slid(1.0), rel=1e-3)


def test_a_duration_follows_the_timestep_that_the_run_has():
    assert stiction.rollout(block(), time=0.5, set={"timestep": 0.0005}).time[-1] == pytest.approx(0.5)
    table = {"time": [0.0, 0.1], "block.fx": [1.0, 1.0], "set timestep": [0.01, 0.01]}
    assert stiction.rollout(block(), time=0.5, controls=table).time[-1] == pytest.approx(0.5)
    with pytest.raises(stiction.InputError, match="different timesteps"):
        stiction.rollout(block(), time=0.5, set={"timestep": [0.001, 0.002]})


def test_a_masked_value_is_refused_or_missing():
    pushes = np.ma.masked_array([1.0, 1e6], [0, 1])
    for controls in ({"block.fx": pushes}, {"block.fx": [pushes, pushes]}):
        with pytest.raises(stiction.InputError, match="masked"):
            stiction.rollout(block(), controls=controls)
    timed = stiction.rollout(block(), 5, of="block.fx", controls={"time": [0.0, 0.002], "block.fx": pushes})
    assert timed.values.max() == 1


def test_names_may_be_a_generator_and_begin_with_time():
    scene = stiction.from_xml(
        '<mujoco><worldbody><body><joint name="timer"/><geom size="1"/></body></worldbody></mujoco>'
    )
    assert stiction.grad(scene, iter(["timer.q"]), (own for own in ["timer.qd"]), 9).derivatives.size == 1
    assert len(stiction.rollout(scene, controls={"timer.tau": np.ones(5)}).time) == 6


def test_a_restored_state_keeps_its_contact_forces():
    scene, other = block(), block()
    scene.step(steps=5)
    other.state = pickle.loads(pickle.dumps(scene.state))
    names = "block+floor.force,block+floor.fx"
    assert np.array_equal(other.get(names), scene.get(names)) and other["block+floor.force"] == pytest.approx(G)
