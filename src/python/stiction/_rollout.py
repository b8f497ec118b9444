"""Runs of a scene."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._arrays import Floats, Names, floats, padded
from ._batch import Batch, describe, merged, run
from ._core import InputError
from ._diagnostics import Diagnosed, warn
from ._gains import Gains
from ._page import HasPage
from ._scene import Scene, State


@dataclass(frozen=True, eq=False, repr=False)
class Rollout(HasPage, Diagnosed):
    """A run, or a batch of them, with a row for the start and for each step.

    `rollout["block.x"]` is one column, and `pandas.DataFrame(rollout.to_dict())` a frame.
    """

    #: The time of each row (s): `(..., steps + 1)`.
    time: Floats
    #: What was read, and its values: `(..., steps + 1, len(names))`.
    names: tuple[str, ...]
    values: Floats
    #: The state at the end, from which another run can go on.
    final: State[Any]
    #: How many steps missed the solve's tolerance, for each member.
    unconverged_steps: Any
    warnings: tuple[str, ...]
    _states: State[Any] | None
    _batch: Batch

    def __getitem__(self, name: str) -> Floats:
        if name not in self.names:
            raise KeyError(f"{name!r} was not read; the rollout has {list(self.names)}, so add it to `of`")
        return self.values[..., self.names.index(name)]

    def __repr__(self) -> str:
        members = "" if self._batch.first is None else f"{self._batch.size} members of "
        return f"<stiction.Rollout: {members}{self._batch.steps} steps, with {', '.join(self.names)}>"

    def to_dict(self) -> dict[str, Floats]:
        """The time and each column, by name."""
        return {"time": self.time, **{name: self[name] for name in self.names}}

    @property
    def qpos(self) -> Floats:
        """The positions in each row. They are kept unless `of` was given."""
        return self._vector("qpos")

    @property
    def qvel(self) -> Floats:
        """The velocities in each row, likewise."""
        return self._vector("qvel")

    def _vector(self, name: str) -> Floats:
        if self._states is None:
            raise AttributeError(f"`{name}` is kept only for a rollout without `of`; `final.{name}` has the last")
        return np.asarray(getattr(self._states, name))

    def to_html(self, member: int = 0) -> str:
        """The page of one member, for which it is run again."""
        index = range(self._batch.size)[member]
        return _core.run_page(self._batch.piece(range(index, index + 1)), list(self.names))[0]


def rollout(
    scene: Scene,
    steps: int | None = None,
    *,
    time: float | None = None,
    of: Names | None = None,
    controls: Any = None,
    inputs: Names | None = None,
    set: Mapping[str, ArrayLike] | None = None,
    state: State[Any] | None = None,
    gains: Gains | None = None,
    executor: Executor | None = None,
) -> Rollout:
    """Run a copy of the scene.

    Args:
        steps, time: The length. Controls with a row for each step need neither.
        of: The quantities to read. The default is the whole state, with `qpos` and `qvel`.
        controls: An array `(steps, inputs)`; a dict from names to arrays `(steps,)`; or a file, frame or dict with a
            column `time`.
        inputs: The names of the array's columns; by default every actuator's control.
        set: Values of quantities for this run.
        state: The start, in place of the scene's.
        gains: Feedback that sets its controls at every step. Its own values are set before `set`, and its plan gives
            the length if nothing else does.
        executor: Where a batch runs, such as a Dask client's `get_executor()`. The default is every core here.

    A leading axis on the controls, a value of `set` or the state makes a batch. Each member has the bits that it has
    alone.
    """
    if gains is not None:
        if not isinstance(gains, Gains):
            raise InputError(f"expected stiction.Gains, from plan.gains(), but got {type(gains).__name__}")
        set = {**gains.set, **(set or {})}
        time = len(gains.time) * gains.timestep if steps is None and time is None else time
    batch = describe(scene, steps, time, controls, inputs, set, state)
    batch = batch if gains is None else dataclasses.replace(batch, gains=gains._core)
    names = scene.state_names if of is None else scene._names(of)
    width = scene.nq + scene.nv + scene.na
    # A ball joint is named by its rotation vector; any other state's names are its own numbers.
    is_plain = of is None and len(names) == width
    members = run(_core.rollout, batch, executor, [] if is_plain else names, of is None)
    rows, numbers, memories, clocks, unconverged, sentences = zip(*members, strict=True)
    table = batch.joined(rows)
    return Rollout(
        time=batch.joined([start + timestep * np.arange(batch.steps + 1) for start, timestep in clocks]),
        names=tuple(names),
        values=table[..., table.shape[-1] - len(names) :],
        final=scene._split(batch.joined(numbers), batch.joined(list(padded(memories)))),
        unconverged_steps=batch.joined(unconverged),
        **warn(merged(sentences)),
        _states=scene._split(table, None) if of is None else None,
        _batch=batch,
    )


def step(
    scene: Scene,
    state: State[Any] | None = None,
    controls: ArrayLike | None = None,
    *,
    inputs: Names | None = None,
    set: Mapping[str, ArrayLike] | None = None,
) -> State[Any]:
    """The state one step after `state`, or after the scene's, for one member or a batch.

    `controls` has the shape `(inputs,)` or `(batch, inputs)`. `Scene.step` is quicker for one scene in place.
    """
    rows = None if controls is None else floats(controls, "controls")
    if rows is not None and rows.ndim not in (1, 2):
        raise InputError(f"controls has the shape {rows.shape}; expected (inputs,) or (batch, inputs)")
    rows = None if rows is None else rows[..., None, :]
    return rollout(scene, 1, of=[], controls=rows, inputs=inputs, set=set, state=state).final
