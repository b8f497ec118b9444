#!/usr/bin/env python3
"""Measure stiction and MuJoCo against closed forms, on the same scenes at steps of 2 ms, and print a table.

MuJoCo runs with its elliptic cone and otherwise its defaults. It has no restitution, so its contact gets the
damping ratio with which a linear spring would rebound as asked, and its gradient is a central difference.
"""

from __future__ import annotations

import json
import math
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import mujoco

G, TIMESTEP, FRICTION, RESTITUTION = 9.81, 0.002, 0.5, 0.8
BOX, BALL = 'type="box" size="0.1 0.1 0.02"', 'size="0.02"'

Engine = Callable[[str, float], list[float]]


def scene(shape: str, height: float = 0.0, velocity: tuple[float, float] = (0, 0), slope: float = 0.0) -> str:
    """One body above a plane. Gravity is tilted by the slope, and a ball bounces."""
    decay = -math.log(RESTITUTION)
    solref = f'solref="0.02 {decay / math.hypot(math.pi, decay)}"' if shape == BALL else ""
    return f"""<mujoco><option timestep="{TIMESTEP}" cone="elliptic"
      gravity="{G * math.sin(slope)} 0 {-G * math.cos(slope)}"/>
    <default><geom friction="{FRICTION}" {solref}/></default>
    <custom><numeric name="restitution" data="{RESTITUTION if shape == BALL else 0}"/></custom>
    <worldbody><geom type="plane" size="9 9 1" pos="0 0 -0.02"/>
    <body name="b" pos="0 0 {height}"><freejoint/><geom {shape} mass="1"/></body></worldbody>
    <keyframe><key name="start" qvel="{velocity[0]} {velocity[1]} 0 0 0 0"/></keyframe></mujoco>"""


def command(name: str, xml: str, seconds: float, *options: str) -> dict[str, dict[str, dict[str, float] | float]]:
    """The JSON of one of our commands."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scene.xml")
        path.write_text(xml)
        line = [os.environ.get("STICTION", "target/release/stiction"), name, str(path), "--key=start", "--json"]
        return json.loads(subprocess.check_output([*line, f"--time={seconds}", *options]))


def ours(xml: str, seconds: float) -> list[float]:
    """The body's final place and its vertical velocity."""
    return list(command("simulate", xml, seconds, "--of=b.x,b.y,b.z,b.vz")["final"].values())


def theirs(xml: str, seconds: float) -> list[float]:
    """The same from MuJoCo."""
    model = mujoco.MjModel.from_xml_string(xml)
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_step(model, data, nstep=round(seconds / TIMESTEP))
    return [*data.qpos[:3], data.qvel[2]]


def creep(engine: Engine) -> str:
    """How far a block moves between 1 s and 11 s on a slope of 20 degrees, which friction holds."""
    xml = scene(BOX, slope=math.radians(20))
    return f"{abs(engine(xml, 11)[0] - engine(xml, 1)[0]):.1e} m"


def stopping(engine: Engine) -> str:
    """The least and the greatest error of the stopping distance from 2 m/s, over seven headings."""
    headings = [math.radians(degrees) for degrees in range(0, 91, 15)]
    ends = [engine(scene(BOX, velocity=(2 * math.cos(own), 2 * math.sin(own))), 1) for own in headings]
    errors = [math.hypot(x, y) / (2 / (FRICTION * G)) - 1 for x, y, *_ in ends]
    return f"{min(errors):+.4%} to {max(errors):+.4%}"


HEIGHTS = [0.45 + 0.01 * k for k in range(11)]
AFTER_ONE_BOUNCE = 0.5


def rebound(engine: Engine) -> str:
    """The least and the greatest share of its height that a ball regains, over drops from 0.45 to 0.55 m."""
    ends = [engine(scene(BALL, height), AFTER_ONE_BOUNCE) for height in HEIGHTS]
    shares = [(z + vz * vz / (2 * G)) / height for (_, _, z, vz), height in zip(ends, HEIGHTS, strict=True)]
    return f"{min(shares):.4f} to {max(shares):.4f}"


def bounce_gradient(engine: Engine) -> str:
    """The worst error, over those drops, of the derivative of the height after the bounce by the height before."""
    errors = []
    for height in HEIGHTS:
        fall = math.sqrt(2 * height / G)
        exact = ((1 + RESTITUTION) * (AFTER_ONE_BOUNCE - fall) - RESTITUTION * fall) / fall
        if engine is ours:
            slope = command("grad", scene(BALL, height), AFTER_ONE_BOUNCE, "--of=b.z", "--wrt=b.z")["gradient"]["b.z"][
                "b.z"
            ]
        else:
            below, above = (engine(scene(BALL, height + change), AFTER_ONE_BOUNCE)[2] for change in (-1e-6, 1e-6))
            slope = (above - below) / 2e-6
        errors.append(abs(slope - exact))
    return f"{max(errors):.1e}"


if __name__ == "__main__":
    print(f"| Measure | Exact | stiction | MuJoCo {mujoco.__version__} |\n|---|---|---|---|")
    for title, exact, measure in [
        ("Creep in 10 s on a slope of 20°", "0", creep),
        ("Error of the stopping distance, by heading", "0", stopping),
        ("Share of its height that a ball regains", f"{RESTITUTION**2:.2f}", rebound),
        ("Worst error of a bounce's gradient by the drop height", "0", bounce_gradient),
    ]:
        print(f"| {title} | {exact} | {measure(ours)} | {measure(theirs)} |")
