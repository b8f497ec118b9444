"""Trajectory optimisation."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._arrays import Floats, Names, Path, check_shape, count, floats
from ._core import InputError
from ._diagnostics import Diagnosed, warn
from ._gains import Gains
from ._identify import Fit
from ._page import HasPage
from ._scene import Scene, State
from ._tables import recordings

When: TypeAlias = Literal["end", "running", "always"] | float | tuple[float, float]


def _times(at: When) -> list[float]:
    """No times for the end, and three for the whole run."""
    if isinstance(at, str) and at in ("end", "running", "always"):
        return [] if at == "end" else [0.0] * 3
    if isinstance(at, str) or np.shape(at) not in ((), (2,)):
        raise InputError(f"`at` is {at!r}; give 'end', 'running', 'always', a time, or two times")
    return [float(time) for time in floats(at, "`at`").ravel()]


def _number(value: Any, name: str) -> float:
    array = floats(value, f"`{name}`")
    check_shape(array.shape, f"`{name}`", (), batch=False)
    return float(array)


class Task:
    """A run of `time` seconds from the scene's state, with what may be chosen and what is asked of it.

    The keywords of its methods are the keys of a task file.
    """

    def __init__(self, scene: Scene, time: float) -> None:
        if not isinstance(scene, Scene):
            raise InputError("a Task needs a stiction.Scene; give the path of a task file to stiction.optimize")
        self._scene, self._time, self._core = scene.copy(), time, _core.Task(scene._core, time)
        self._calls: list[tuple[str, tuple[Any, ...]]] = []
        self._path: str | None = None

    @classmethod
    def load(cls, path: Path) -> Task:
        """Read a task file, to which more can be added. It pickles as its path."""
        task, core = cls.__new__(cls), _core.Task.load(path)
        task._scene, task._time, task._core = Scene(core.scene()), core.seconds(), core
        task._calls, task._path = [], os.path.abspath(path)
        return task

    def __reduce__(self) -> tuple[Any, ...]:
        made = (Task, (self._scene, self._time)) if self._path is None else (Task.load, (self._path,))
        return *made, self._calls

    def __setstate__(self, calls: list[tuple[str, tuple[Any, ...]]]) -> None:
        for method, arguments in calls:
            self._add(method, *arguments)

    def __repr__(self) -> str:
        chosen = [arguments[0] for method, arguments in self._calls if method == "add_decision"]
        goals = [arguments[0] for method, arguments in self._calls if method in ("add_cost", "add_constraint")]
        if self._path is not None:
            return f"<stiction.Task {self._path!r}: {self._time:g} s>"
        return f"<stiction.Task: {self._time:g} s, choosing {chosen}, with goals on {goals}>"

    def _add(self, method: str, *arguments: Any) -> None:
        getattr(self._core, method)(*arguments)
        self._calls.append((method, arguments))

    def _measures(self, of: Names | None, formula: str | None) -> list[str]:
        if of is not None and formula is None:
            return self._scene._names(of)
        if of is None and isinstance(formula, str):
            return [formula]
        raise InputError("give either `of`, such as 'block.x', or a `formula`, such as 'distance(hand, box)'")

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
        of: Names | None = None,
        *,
        formula: str | None = None,
        target: float = 0.0,
        weight: float = 1.0,
        at: When | None = None,
        reference: tuple[ArrayLike, ArrayLike] | None = None,
        squared: bool = True,
        tolerance: float | None = None,
    ) -> None:
        """Charge `weight * (of - target)²` at the end, or track a `reference` of times and values throughout.

        A `formula` may stand in place of `of`. `tolerance` is the miss up to which the goal counts as met.
        """
        rows = None
        if reference is not None:
            times, values = (floats(own, "the reference") for own in reference)
            check_shape(values.shape, "the reference's values", (times.size,), batch=False)
            rows = list(zip(times.ravel().tolist(), values.tolist(), strict=True))
        when = _times(("end" if rows is None else "running") if at is None else at)
        for name in self._measures(of, formula):
            self._add("add_cost", name, squared, [target, weight], rows, when, (of is None, tolerance))

    def add_constraint(
        self,
        of: Names | None = None,
        *,
        formula: str | None = None,
        min: float = -math.inf,
        max: float = math.inf,
        target: float | None = None,
        at: When = "end",
    ) -> None:
        """Keep a quantity or a `formula` within bounds, or at a `target`."""
        if target is not None and (min, max) != (-math.inf, math.inf):
            raise InputError("a constraint has a `target` or bounds; keep one")
        for name in self._measures(of, formula):
            bounds = (min, max) if target is None else (target, target)
            self._add("add_constraint", name, *bounds, _times(at), of is None)

    def add_scenario(self, set: Mapping[str, float]) -> None:
        """Add a version of the scene with these values. The cost is their mean, and constraints hold in each."""
        values = self._scene._each(set)
        self._add("add_scenario", list(values), [_number(value, name) for name, value in values.items()])

    def add_scenarios(self, fit: Fit, count: int = 8, *, seed: int = 0) -> None:
        """Add scenarios that scatter as a fit's intervals and correlations say."""
        if not isinstance(fit, Fit):
            raise InputError(f"expected a stiction.Fit, but got {type(fit).__name__}; add_scenario takes values")
        for values in fit.draw(count, seed):
            self.add_scenario(values)

    def add_waypoint(self, time: float, values: Mapping[str, float]) -> None:
        """Have the first guess pass through these positions, or values of controls, at a time."""
        self._add("add_waypoint", time, [(name, _number(value, name)) for name, value in values.items()])

    def replan(self, state: State[Any], previous: Plan, **options: Any) -> Plan:
        """Solve again from a new state, starting from what is left of a plan: one turn of a receding horizon.

        The task keeps its duration, and references stay on the scene's clock. The options are those of `optimize`.
        A few iterations are usually enough, as with `max_iterations=3, smoothing=0`.
        """
        if not isinstance(previous, Plan):
            raise InputError(f"expected the last stiction.Plan, but got {type(previous).__name__}")
        now = self._scene.copy()
        now.state = state
        return _solve(self, Request(**options), previous, (now._core, previous.scene._core, previous.steps))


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
    #: Whether every constraint holds and no cost misses its target. None in a plan that was stored without it.
    goals_met: bool | None = None
    #: What each scenario sets, with its `cost` and `max_violation`.
    scenarios: tuple[dict[str, Any], ...] = ()
    samples: int = 0
    _bounds: tuple[tuple[str, list[float]], ...] = ()
    _gain_weights: tuple[tuple[str, float], ...] = ()

    def __repr__(self) -> str:
        return self._text.rstrip()

    def to_html(self) -> str:
        """The page: a replay, the cost by iteration, and the controls with their bounds."""
        return self._page.html()

    def gains(self, weights: Mapping[str, float] | None = None) -> Gains:
        """Feedback that holds a run to this plan.

        `weights` replace the default ones on the squared errors of parts of the state, and on the changes of controls.
        """
        bounds = self._bounds or [(name, self.scene._core.range(name)) for name in self.controls or ()]
        given = [(name, _number(weight, name)) for name, weight in (weights or {}).items()]
        table = recordings(self.scene, self._table, "the plan")[0]
        return Gains(
            _core.Gains.about(self.scene._core, table, self.steps, list(bounds), [*self._gain_weights, *given])
        )

    def save(self, path: Path) -> None:
        """Write a file of controls that `rollout` and the command replay."""
        _core.write_table(path, list(self._table), np.stack(list(self._table.values()), axis=1))


@dataclass(frozen=True)
class Request:
    """The options of a solve, for the core. None keeps the task's own."""

    method: str | None = None
    max_iterations: int | None = None
    tolerance: float | None = None
    smoothing: float | None = None
    gradient_smoothing: float | None = None
    samples: int | None = None
    restarts: int | None = None
    seed: int | None = None
    start_from: _core.Recording | None = None
    #: To replan: a scene in the new state, and the scene and the steps of the plan in `start_from`.
    after: tuple[_core.Scene, _core.Scene, int] | None = None


def optimize(
    task: Task | Path,
    *,
    method: Literal["auto", "ilqr", "lbfgs", "sampling"] | None = None,
    max_iterations: int | None = None,
    tolerance: float | None = None,
    smoothing: float | None = None,
    gradient_smoothing: float | None = None,
    samples: int | None = None,
    restarts: int | None = None,
    seed: int | None = None,
    start_from: Any = None,
) -> Plan:
    """Solve a `Task`, or a task file. The options override those of its `[solver]`.

    `start_from` is an earlier `Plan`, or a file or table of controls on the scene's clock. A plan that misses a
    goal is no error: see its `converged`, `goals_met` and `reason`.
    """
    if not isinstance(task, Task | str | os.PathLike):
        raise InputError(f"expected a stiction.Task or the path of a task file, but got {type(task).__name__}")
    request = Request(method, max_iterations, tolerance, smoothing, gradient_smoothing, samples, restarts, seed)
    return _solve(task if isinstance(task, Task) else Task.load(task), request, start_from, None)


def _solve(task: Task, request: Request, start_from: Any, after: tuple[_core.Scene, _core.Scene, int] | None) -> Plan:
    earlier = start_from._table if isinstance(start_from, Plan) else start_from
    guess = None if earlier is None else recordings(task._scene, earlier, "start_from")[0]
    for name in ("max_iterations", "samples", "restarts", "seed"):
        if getattr(request, name) is not None:
            count(getattr(request, name), name)
    solved = task._core.solve(replace(request, start_from=guess, after=after))
    found, columns, sentences = json.loads(solved["json"]), np.array(solved["rows"]).T, solved["diagnostics"]
    # A turn of a receding horizon is meant to be cut short.
    if not (found["converged"] or after and found["ending"] == "iteration_limit"):
        sentences.append(("not_converged", f"Not converged: {found['reason']}."))
    return Plan(
        **{**found, "scenarios": tuple(found["scenarios"])},
        controls={name: own[:-1].copy() for (name, _), own in zip(solved["bounds"], columns[1:], strict=False)} or None,
        scene=Scene(solved["scene"], task._scene._source),
        history=np.array(solved["history"]).reshape(-1, 2),
        **warn(sentences, depth=1),
        _table=dict(zip(solved["header"], columns, strict=True)),
        _text=solved["text"],
        _page=solved["page"],
        _bounds=tuple(solved["bounds"]),
        _gain_weights=tuple(solved["gain_weights"]),
    )
