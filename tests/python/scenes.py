"""Small scenes whose motion has a closed form."""

from pathlib import Path

import numpy as np

import stiction

G = 9.81
ROOT = Path(__file__).parents[2]
FLOOR = '<geom name="floor" type="plane" size="5 5 1"/>'


def scene(bodies, rest="", **values):
    made = stiction.from_xml(f"<mujoco><worldbody>{bodies}</worldbody>{rest}</mujoco>")
    made.set(values)
    return made


def block():
    body = '<body name="block" pos="0 0 .02"><freejoint/><geom type="box" size=".1 .1 .02" mass="1"/></body>'
    return scene(FLOOR + body, **{"friction": 0.3, "block.vx": 2.0})


def instrumented():
    """The block, with an accelerometer and a touch sensor."""
    site = '<site name="all" size="1"/>'
    body = f'<body name="block" pos="0 0 .02"><freejoint/><geom type="box" size=".1 .1 .02" mass="1"/>{site}</body>'
    sensors = '<sensor><accelerometer name="imu" site="all"/><touch name="skin" site="all"/></sensor>'
    return scene(FLOOR + body, sensors, **{"friction": 0.3, "block.vx": 2.0})


def ball():
    """It slides through a bounce after 0.02 s, and spins."""
    body = '<body name="ball" pos="0 0 .122"><freejoint/><geom size=".1" mass="1"/></body>'
    start = {"ball.vx": 2.0, "ball.vz": -1.0, "ball.wz": 1.0, "ball.rx": 0.3}
    return scene(FLOOR + body, friction=0.1, restitution=0.6, **start)


def cart():
    """1 kg on a rail, with a motor."""
    body = '<body name="cart"><joint name="rail" type="slide" axis="1 0 0"/><geom size=".1" mass="1"/></body>'
    return scene(body, '<actuator><motor name="motor" joint="rail" ctrlrange="-5 5"/></actuator>')


def slid(time, friction=0.3, speed=2.0):
    moving = np.minimum(time, speed / (friction * G))
    return speed * moving - friction * G * moving**2 / 2


def slides(count):
    rng, time = np.random.default_rng(0), np.arange(60) / 100
    return [{"time": time, "block.x": slid(time, speed=1 + k / 10) + rng.normal(0, 1e-4, 60)} for k in range(count)]
