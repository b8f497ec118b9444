"""Describes a batch of runs to the core, and shares it out to an executor."""

from __future__ import annotations

import dataclasses
import os
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._arrays import Floats, Names, Words, check_shape, count, floats
from ._core import InputError
from ._scene import Scene, State
from ._tables import columns_of, is_table, recordings

Result = TypeVar("Result")

#: The most tasks that an executor is given at once: enough to balance, and few enough that sending them is cheap.
MOST_TASKS = 32


@dataclass(frozen=True)
class Batch:
    """Runs of one scene. Each array has a row for each member, or one for all."""

    scene: _core.Scene
    size: int
    #: The index of the first member in the user's batch; None if the user gave no batch.
    first: int | None
    steps: int
    start: tuple[Floats, Words] | None
    names: list[str]
    values: Floats
    inputs: list[str]
    controls: Floats
    table: _core.Recording | None = None
    gains: _core.Gains | None = None

    def piece(self, members: range) -> Batch:
        """Some of the members."""
        start = self.start and (_rows(self.start[0], members), _rows(self.start[1], members))
        values, controls = _rows(self.values, members), _rows(self.controls, members)
        return dataclasses.replace(
            self, size=len(members), first=members.start, start=start, values=values, controls=controls
        )

    def joined(self, parts: Sequence[Any]) -> Any:
        """One result for each member, as an array with a batch axis if the user gave a batch."""
        return parts[0] if self.first is None else np.stack(parts)


def merged(lists: Sequence[Sequence[tuple[str, str]]]) -> list[tuple[str, str]]:
    """The members' warnings with their codes. Each stands once, with the first member that has it."""
    found: dict[tuple[str, str], list[int]] = {}
    for member, warnings in enumerate(lists):
        for warning in warnings:
            found.setdefault(warning, []).append(member)
    return [
        (code, text if len(own) == len(lists) else f"member {own[0]}: {text}") for (code, text), own in found.items()
    ]


def _rows(array: Any, members: range) -> Any:
    return array if len(array) == 1 else array[members.start : members.stop]


def _steps(time: float, timesteps: Any) -> int:
    """The steps of a duration, which every member must share."""
    counts = time / np.asarray(timesteps) if np.all(np.asarray(timesteps) > 0) else np.zeros(1)
    if not np.all((counts >= 0) & (counts < 2**53)):
        raise InputError(f"the duration is {time}; give a finite number of seconds, zero or more")
    whole = np.floor(counts + 0.5)
    if whole.min() != whole.max():
        raise InputError("the members have different timesteps, so `time` is no one number of steps; give `steps`")
    return int(whole.min())


def _is_timed(scene: Scene, table: Any) -> bool:
    """Whether a table has a column of times, and not a row for each step."""
    return any(own.lower().startswith("time") and not scene._core.knows(own) for own in columns_of(table))


def describe(
    scene: Scene,
    steps: int | None,
    time: float | None,
    controls: Any,
    inputs: Names | None,
    set: Mapping[str, ArrayLike] | None,
    state: State[Any] | None,
) -> Batch:
    """Check the arguments that every run takes."""
    if not isinstance(scene, Scene):
        raise InputError(f"expected a stiction.Scene, from stiction.load, but got {type(scene).__name__}")
    if steps is not None and time is not None:
        raise InputError("give `steps` or `time`, not both")
    steps, table, names = None if steps is None else count(steps, "steps"), None, []
    values = {name: floats(value, f"`{name}`") for name, value in scene._each(set or {}).items()}
    sizes = {f"`{name}`": check_shape(value.shape, f"`{name}`", ()) for name, value in values.items()}
    if inputs is not None and (controls is None or is_table(controls) or isinstance(controls, str | os.PathLike)):
        raise InputError("`inputs` names the columns of an array of controls; give such an array")
    if is_table(controls) and not _is_timed(scene, controls):
        given = {name: floats(values, f"`{name}`") for name, values in columns_of(controls).items()}
        try:
            inputs, controls = list(given), np.stack(np.broadcast_arrays(*given.values()), axis=-1)
        except ValueError:
            shapes = {name: values.shape for name, values in given.items()}
            raise InputError(f"the controls have the shapes {shapes}; expected (steps,) or (batch, steps)") from None
    if is_table(controls) or isinstance(controls, str | os.PathLike):
        table = recordings(scene, controls, "the controls")[0]
    if time is not None:
        timestep = scene.timestep if table is None else scene._core.timestep_under(table)
        steps = _steps(time, next((own for name, own in values.items() if name.strip() == "timestep"), timestep))
    if controls is None or table is not None:
        rows = np.zeros((1, 0, 0))
    else:
        names, rows = scene.control_names if inputs is None else scene._names(inputs), floats(controls, "controls")
        if rows.ndim not in (2, 3):
            width = len(names)
            raise InputError(
                f"controls has the shape {rows.shape}; expected (steps, {width}) or (batch, steps, {width})"
            )
        steps = rows.shape[-2] if steps is None else steps
        sizes["controls"] = check_shape(rows.shape, "controls", (steps, len(names)))
        rows = rows if rows.ndim == 3 else rows[None]
    if steps is None:
        raise InputError("give `steps`, `time`, or controls with a row for each step")

    start = None
    if state is not None:
        numbers, memory = scene._flat(state)
        sizes["the state"] = len(numbers) if numbers.ndim == 2 else None
        start = np.atleast_2d(numbers), np.atleast_2d(memory)
    batched = {what: size for what, size in sizes.items() if size is not None}
    size = max(batched.values(), default=1)
    if size == 0 or any(own != size for own in batched.values()):
        raise InputError(f"the batch sizes are {batched}; give them all the same number of members, one or more")
    matrix = np.array([np.broadcast_to(value, size) for value in values.values()]).reshape(len(values), size).T
    return Batch(
        scene._core.copy(), size, 0 if batched else None, steps, start, list(values), matrix, names, rows, table
    )


def _call(_token: str, function: Callable[..., Result], *arguments: Any) -> Result:
    return function(*arguments)


def spread(
    executor: Executor, function: Callable[..., list[Result]], size: int, arguments: Callable[[range], Any]
) -> list[Result]:
    """Call `function` on the executor for pieces of `size` items, and join the results in order."""
    tasks = min(size, MOST_TASKS)
    futures = []
    try:
        for index in range(tasks):
            piece = range(index * size // tasks, (index + 1) * size // tasks)
            # The token keeps an executor that knows tasks by their arguments from taking this for an earlier one.
            futures.append(executor.submit(_call, uuid.uuid4().hex, function, *arguments(piece)))
        return [result for future in futures for result in future.result()]
    except BaseException:
        for future in futures:
            future.cancel()
        raise


def run(
    function: Callable[..., list[Result]], batch: Batch, executor: Executor | None, *arguments: Any
) -> list[Result]:
    """Each member's result from a function of the core. An array among the arguments has a row for each, or one."""
    if executor is None:
        return function(batch, *arguments)

    def of_piece(members: range) -> list[Any]:
        piece = batch if batch.first is None else batch.piece(members)
        return [piece, *(_rows(own, members) if isinstance(own, np.ndarray) else own for own in arguments)]

    return spread(executor, function, batch.size, of_piece)
