"""Checks the gradient of a bounce with JAX's own checker, and against its closed form."""

import jax
import jax.numpy as jnp
import jax.test_util

import stiction
from stiction.jax import Simulator

jax.config.update("jax_enable_x64", True)

scene = stiction.from_xml("""<mujoco><worldbody><geom type="plane" size="1 1 1"/>
    <body name="ball" pos="0 0 1.1"><freejoint/><geom size="0.1"/></body></worldbody></mujoco>""")
simulator = Simulator(scene, params="restitution", of="ball.z")


@jax.jit
def height(restitution: jax.Array) -> jax.Array:
    """The height of a ball 0.7 s after it is dropped by a metre."""
    return simulator.rollout(simulator.state(), params=restitution[None], steps=350).values[-1, 0]


jax.test_util.check_grads(height, (jnp.array(0.8),), order=1)
slope, exact = jax.grad(height)(jnp.array(0.8)), (2 * 9.81) ** 0.5 * (0.7 - (2 / 9.81) ** 0.5)
print(f"By the restitution the slope is {slope:.6f} m; the closed form has {exact:.6f} m.")
assert abs(slope - exact) < 1e-6
