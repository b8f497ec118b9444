"""Feedback about a plan."""

from __future__ import annotations

import json
import math

import numpy as np

from . import _core
from ._arrays import Floats, Path
from ._scene import Scene


class Gains:
    """A plan with feedback, from `Plan.gains`. During each step the controls are `u + gains @ dx`, within their bounds.

    `dx` is the state less the plan's, in the tangent space of `jacobians`. `rollout(scene, gains=gains)` follows it.
    The arrays have a row for each step, and are read-only.
    """

    #: The names of the controls, and the lowest and highest value of each.
    controls: tuple[str, ...]
    bounds: Floats
    #: The plan, at the start of each step.
    time: Floats
    qpos: Floats
    qvel: Floats
    act: Floats
    u: Floats
    #: `(steps, controls, 2 nv + na)`.
    gains: Floats
    timestep: float
    #: The plan's variables, and what its task file set.
    set: dict[str, float]

    def __init__(self, core: _core.Gains) -> None:
        self._core, found = core, json.loads(core.json())
        self.controls, self.timestep, self.set = tuple(found["controls"]), found["timestep"], found["set"]
        ends = found["bounds"]
        found["bounds"] = [
            (-math.inf if low is None else low, math.inf if high is None else high) for low, high in ends
        ]
        for name in ("bounds", "time", "qpos", "qvel", "act", "u", "gains"):
            array = np.array(found[name], np.float64)
            array.flags.writeable = False
            setattr(self, name, array)

    def __reduce__(self) -> tuple[type[Gains], tuple[_core.Gains]]:
        return Gains, (self._core,)

    def __repr__(self) -> str:
        return f"<stiction.Gains: {len(self.time)} steps of {', '.join(self.controls)}>"

    @staticmethod
    def load(scene: Scene, path: Path) -> Gains:
        """Read what `save` or `optimize --gains` wrote."""
        return Gains(_core.Gains.load(scene._core, path))

    def save(self, path: Path) -> None:
        """Write JSON, which `simulate --gains` follows."""
        self._core.save(path)

    def control(self, scene: Scene) -> Floats:
        """The controls for a scene's state, at its own time."""
        return np.array(self._core.control(scene._core))
