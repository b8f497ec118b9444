"""The JAX interface."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import jax.test_util
import numpy as np
import pytest
from scenes import G, ball, block

import stiction
from stiction.jax import Simulator


@pytest.fixture(params=[True, False], ids=["float64", "float32"])
def precision(request):
    jax.config.update("jax_enable_x64", request.param)
    return np.float64 if request.param else np.float32


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_check_grads_through_a_bounce_and_sliding(wrap):
    jax.config.update("jax_enable_x64", True)
    bouncing = Simulator(ball(), params="friction,restitution", inputs="ball.fx")
    start = bouncing.state()

    def bounce(qpos, qvel, controls, params):
        out = bouncing.rollout(start.replace(qpos=qpos, qvel=qvel), controls, params)
        return out.qpos, out.qvel

    given = start.qpos, start.qvel, jnp.ones((30, 1)), bouncing.params()
    assert bounce(*given)[1][-1, 2] > 0
    jax.test_util.check_grads(wrap(bounce), given, order=1, eps=1e-6)

    sliding = Simulator(block(), params="friction", inputs="block.fx,block.fy")

    def slide(controls, params):
        return sliding.rollout(sliding.state(), controls, params).qpos[:, :2]

    jax.test_util.check_grads(wrap(slide), (jnp.ones((30, 2)), sliding.params()), order=1)


def test_scanned_steps_equal_a_rollout(precision):
    simulator = Simulator(ball(), inputs="ball.fx")
    controls = jnp.linspace(0, 3, 150)[:, None]

    def scanned(controls):
        return jax.lax.scan(lambda state, row: (simulator.step(state, row), None), simulator.state(), controls)[0].qpos

    def whole(controls):
        return simulator.rollout(simulator.state(), controls).final.qpos

    assert scanned(controls).dtype == precision and np.array_equal(jax.jit(scanned)(controls), whole(controls))
    by_steps, by_rollout = (jax.jit(jax.grad(lambda u, run=run: run(u)[0]))(controls) for run in (scanned, whole))
    assert by_rollout[0, 0] > 0 and np.allclose(by_steps, by_rollout, rtol=1e-4, atol=0)


def test_vmap_and_batches_give_the_closed_form(precision):
    simulator, friction = Simulator(block(), params="friction"), jnp.array([[0.3], [0.4], [0.5]])

    def distance(params):
        return simulator.rollout(simulator.state(), params=params, steps=400).qpos[..., -1, 0]

    mapped = jax.jit(jax.vmap(jax.grad(distance)))(friction)
    assert mapped.dtype == precision and np.allclose(mapped, -2 / (friction**2 * G), rtol=5e-3)
    assert np.array_equal(jax.grad(lambda params: distance(params).sum())(friction), mapped)
    assert np.allclose(jax.jacfwd(distance)(friction[0]), mapped[0], rtol=1e-5)


@pytest.mark.filterwarnings("error::stiction.StictionWarning")
def test_a_member_that_fails_gives_nan_and_the_others_are_kept(precision):
    simulator, pushes = Simulator(block(), inputs="block.fx"), jnp.array([[1.0], [jnp.nan]])

    def speed(push):
        return simulator.step(simulator.state(), push).qvel[..., 0]

    for run in (jax.jit(speed), jax.vmap(speed), jax.jit(jax.vmap(jax.grad(speed)))):
        assert np.isnan(np.ravel(run(pushes))).tolist() == [False, True]
    assert np.allclose(jax.jit(jax.grad(lambda own: speed(own)[0]))(pushes), [[0.002], [0]])
    with pytest.raises(stiction.InputError, match="member 1: controls holds nan"):
        speed(pushes)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs to choose its cores")
def test_a_jitted_gradient_ends_on_one_core():
    code = """if True:
        import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        import jax, stiction.jax, scenes
        simulator, pushes = stiction.jax.Simulator(scenes.block(), inputs="block.fx"), jax.numpy.ones((2500, 1))
        gradient = jax.jit(jax.grad(lambda own: (simulator.rollout(simulator.state(), own).qpos ** 2).sum()))
        assert all(gradient(k * pushes).any() for k in range(6))"""
    subprocess.run([sys.executable, "-c", code], cwd=os.path.dirname(__file__), check=True, timeout=300)
