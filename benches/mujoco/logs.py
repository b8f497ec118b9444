#!/usr/bin/env python3
"""Fit logs that MuJoCo made, free of noise, and print how far each value ends from the one in the file.

The difference is that between the two models: MuJoCo's soft contact, its cone and its integrator.
"""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from pathlib import Path

import mujoco

#: A scene, the columns with their places in `qpos`, the start velocity, the duration, and the values to fit.
Case = tuple[str, dict[str, int], list[float], float, dict[str, float]]

BLOCK = """<geom type="plane" size="9 9 1" friction="0.3"/><body name="b" pos="0 0 0.02"><freejoint/>
<geom type="box" size="0.1 0.1 0.02" mass="1" friction="0.3"/></body>"""
SPRING = """<body><joint name="j" type="slide" axis="1 0 0" stiffness="900" damping="2"/>
<geom size="0.1" mass="1"/></body>"""
RUBBING = (
    """<body><joint name="j" axis="0 1 0" frictionloss="0.2"/><geom size="0.05" pos="0 0 -0.3" mass="1"/></body>"""
)

POSITION = {"b.x": 0, "b.y": 1}
ALONG: Case = (BLOCK, POSITION, [2, 0, 0, 0, 0, 0], 0.8, {"friction": 0.3})
ACROSS: Case = (BLOCK, POSITION, [1.414, 1.414, 0, 0, 0, 0], 1.0, {"friction": 0.3})
RINGING: Case = (SPRING, {"j.q": 0}, [1], 1.0, {"j.stiffness": 900, "j.damping": 2})
SWINGING: Case = (RUBBING, {"j.q": 0}, [5], 3.0, {"j.frictionloss": 0.2})
CASES = [
    ("a slide along x", 'cone="pyramidal"', ALONG),
    ("a slide at 45 degrees", 'cone="pyramidal"', ACROSS),
    ("a slide at 45 degrees", 'cone="elliptic"', ACROSS),
    *(("a spring of 30 rad/s", f'integrator="{name}"', RINGING) for name in ("Euler", "implicitfast", "RK4")),
    ("a swing with dry friction", 'integrator="Euler"', SWINGING),
]


def fitted(option: str, case: Case, folder: Path) -> str:
    world, columns, velocity, seconds, truth = case
    xml = f'<mujoco><option timestep="0.002" {option}/><worldbody>{world}</worldbody></mujoco>'
    model = mujoco.MjModel.from_xml_string(xml)
    data, rows = mujoco.MjData(model), [",".join(["time", *columns])]
    data.qvel[:] = velocity
    while data.time < seconds:
        rows.append(",".join(map(str, [data.time, *data.qpos[list(columns.values())]])))
        mujoco.mj_step(model, data, nstep=2)
    (folder / "scene.xml").write_text(xml)
    (folder / "log.csv").write_text("\n".join(rows))
    command = [os.environ.get("STICTION", "target/release/stiction"), "identify", "--json", "--fit", ",".join(truth)]
    fit = json.loads(subprocess.check_output([*command, folder / "scene.xml", folder / "log.csv"]))
    errors = [f"{name} {fit['parameters'][name]['value'] / value - 1:+.2%}" for name, value in truth.items()]
    return ", ".join(errors + [own["code"] for own in fit["diagnostics"] if own["code"] != "scene"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for name, option, case in CASES:
            print(f"{name:28}{option:28}{fitted(option, case, Path(temporary))}")
