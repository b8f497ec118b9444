"""The JAX interface."""

import jax
import jax.numpy as jnp
import jax.test_util
import numpy as np
import pytest
from scenes import G, ball, block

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
