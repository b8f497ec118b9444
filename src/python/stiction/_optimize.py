"""Trajectory optimisation."""

from __future__ import annotations

import json
import math
import os
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._arrays import Floats, Names, Path, check_shape, count, floats
from ._core import InputError
from ._diagnostics import Diagnosed, warn
from ._page import HasPage
from ._scene import Scene
from ._tables import recordings

When: TypeAlias = Literal["end", "running", "always"] | float | tuple[float, float]


def _times(at: When) -> list[float]:
    """No times for the end, and three for the whole run."""
    if isinstance(at, str) and at in ("end", "running", "always"):
        return [] if at == "end" else [0.0] * 3
    if isinstance(at, str) or np.shape(at) not in ((), (2,)):
        raise InputError(f"`at` is {at!r}; give 'end', 'running', 'always', a time, or two times")
    return [float(time) for time in floats(at, "`at`").ravel()]


class Task:
    """A run of `time` seconds from the scene's state, with what may be chosen and what is asked of it.

    The keywords of its methods are the keys of a task file.
    """

    def __init__(self, scene: Scene, time: float) -> None:
        if not isinstance(scene, Scene):
            raise InputError("a Task needs a stiction.Scene; give the path of a task file to stiction.optimize")
        self._scene, self._time, self._core = scene.copy(), time, _core.Task(scene._core, time)
        self._calls: list[tuple[str, tuple[Any, ...]]] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Task, (self._scene, self._time), self._calls

    def __setstate__(self, calls: list[tuple[str, tuple[Any, ...]]]) -> None:
        for method, arguments in calls:
            self._add(method, *arguments)

    def __repr__(self) -> str:
        chosen = [arguments[0] for method, arguments in self._calls if method == "add_decision"]
        goals = [arguments[0] for method, arguments in self._calls if method != "add_decision"]
        return f"<stiction.Task: {self._time:g} s, choosing {chosen}, with goals on {goals}>"

    def _add(self, method: str, *arguments: Any) -> None:
        getattr(self._core, method)(*arguments)
        self._calls.append((method, arguments))

    def add_control(
        self,
        name: str,
        *,
        start: float | None = None,
        min: float | None = None,
        max: float | None = None,
        knots: int | None = None,
    ) -> None:
        """Let an actuator's control or an applied force vary: linearly between `knots` values, or at every step."""
        self._add("add_decision", name, True, [start, min, max], None if knots is None else count(knots, "knots"))

    def add_variable(
        self, name: str, *, start: float | None = None, min: float | None = None, max: float | None = None
    ) -> None:
        """Let a part of the start state, a parameter or a constant input be chosen."""
        self._add("add_decision", name, False, [start, min, max], None)

    def add_cost(
        self,
        of: Names,
        *,
        target: float = 0.0,
        weight: float = 1.0,
        at: When | None = None,
        reference: tuple[ArrayLike, ArrayLike] | None = None,
        squared: bool = True,
    ) -> None:
        """Charge `weight * (of - target)²` at the end, or track a `reference` of times and values throughout."""
        rows = None
        if reference is not None:
            times, values = (floats(own, "the reference") for own in reference)
            check_shape(values.shape, "the reference's values", (times.size,), batch=False)
            rows = list(zip(times.ravel().tolist(), values.tolist(), strict=True))
        when = _times(("end" if rows is None else "running") if at is None else at)
        for name in self._scene._names(of):
            self._add("add_cost", name, squared, [target, weight], rows, when)

    def add_constraint(
        self,
        of: Names,
        *,
        min: float = -math.inf,
        max: float = math.inf,
        target: float | None = None,
        at: When = "end",
    ) -> None:
        """Keep a quantity within bounds, or at a `target`."""
        if target is not None and (min, max) != (-math.inf, math.inf):
            raise InputError("a constraint has a `target` or bounds; keep one")
        for name in self._scene._names(of):
            self._add("add_constraint", name, *((min, max) if target is None else (target, target)), _times(at))


@dataclass(frozen=True, eq=False, repr=False)
class Plan(HasPage, Diagnosed):
    """The best plan of `optimize`. `stiction.rollout(plan.scene, plan.steps, controls=plan.controls)` replays it.

    Its figures come from the exact physics, and its lists are as in the command's JSON.
    """

    converged: bool
    #: `converged`, `infeasible` or `iteration_limit`, and the same as a sentence.
    ending: str
    reason: str
    cost: float
    max_violation: float
    variables: dict[str, float]
    #: Each control's value during each step; None if there are no controls.
    controls: dict[str, Floats] | None
    costs: list[dict[str, Any]]
    constraints: list[dict[str, Any]]
    #: The start, with the variables set.
    scene: Scene
    #: The cost and the violation at each iteration, as rows.
    history: Floats
    method: str
    steps: int
    iterations: int
    rollouts: int
    derivatives: int
    warnings: tuple[str, ...]
    _table: dict[str, Floats]
    _text: str
    _page: _core.Page

    def __repr__(self) -> str:
        return self._text.rstrip()

    def to_html(self) -> str:
        """The page: a replay, the cost by iteration, and the controls with their bounds."""
        return self._page.html()

    def save(self, path: Path) -> None:
        """Write a file of controls that `rollout` and the command replay."""
        _core.write_table(path, list(self._table), np.stack(list(self._table.values()), axis=1))


@dataclass(frozen=True)
class Request:
    """The options of a solve, for the core. None keeps the task's own."""

    method: str | None
    max_iterations: int | None
    tolerance: float | None
    smoothing: float | None
    restarts: int | None
    seed: int | None
    start_from: _core.Recording | None


def optimize(
    task: Task | Path,
    *,
    method: Literal["auto", "ilqr", "lbfgs"] | None = None,
    max_iterations: int | None = None,
    tolerance: float | None = None,
    smoothing: float | None = None,
    restarts: int | None = None,
    seed: int | None = None,
    start_from: Any = None,
) -> Plan:
    """Solve a `Task`, or a task file. The options override those of its `[solver]`.

    `start_from` is an earlier `Plan`, or a file or table of controls on the scene's clock. A plan that misses a
    constraint is no error: see its `converged` and `reason`.
    """
    if not isinstance(task, Task | str | os.PathLike):
        raise InputError(f"expected a stiction.Task or the path of a task file, but got {type(task).__name__}")
    core = task._core if isinstance(task, Task) else _core.Task.load(task)
    earlier = start_from._table if isinstance(start_from, Plan) else start_from
    guess = None if earlier is None else recordings(Scene(core.scene()), earlier, "start_from")[0]
    counts = {"max_iterations": max_iterations, "restarts": restarts, "seed": seed}
    counts = {name: None if own is None else count(own, name) for name, own in counts.items()}
    request = Request(method=method, tolerance=tolerance, smoothing=smoothing, start_from=guess, **counts)
    text, description, sentences, scene, names, header, rows, history, page = core.solve(request)
    found, columns = json.loads(text), np.array(rows).T
    return Plan(
        **found,
        controls={name: values[:-1].copy() for name, values in zip(names, columns[1:], strict=False)} or None,
        scene=Scene(scene, task._scene._source if isinstance(task, Task) else None),
        history=np.array(history).reshape(-1, 2),
        **warn(
            [*sentences, *([] if found["converged"] else [("not_converged", f"Not converged: {found['reason']}.")])]
        ),
        _table=dict(zip(header, columns, strict=True)),
        _text=description,
        _page=page,
    )
