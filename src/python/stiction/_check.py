"""Checks derivatives against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _core
from ._arrays import Floats, Names, check_shape, floats
from ._batch import describe
from ._core import InputError
from ._diagnostics import Diagnosed, warn
from ._scene import Scene, State

#: The step of a difference of a cost by one of its own values, relative to that value or to one.
NUDGE = 1e-6


@dataclass(frozen=True)
class CheckEntry:
    """One derivative beside its finite difference."""

    of: str
    wrt: str
    derivative: float
    difference: float
    error: float
    #: `agrees`, `kink`, `jump`, `inconclusive`, `wrong` or `not_finite`.
    verdict: str


@dataclass(frozen=True)
class Check(Diagnosed):
    """The outcome of `check`. It is true if it passed."""

    passed: bool
    max_error: float
    entries: tuple[CheckEntry, ...]
    warnings: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.passed


@dataclass(frozen=True)
class Cost:
    """A user's cost, as the core calls it: on rows that have a column for each name."""

    function: Callable[[dict[str, Floats]], Any]
    names: list[str]

    def _call(self, rows: Floats) -> tuple[float, Mapping[str, Any] | None]:
        found = self.function(dict(zip(self.names, rows.T.copy(), strict=True)))
        value, slopes = found if isinstance(found, tuple) and len(found) == 2 else (found, None)
        if np.ndim(value) != 0 or value is None or not (slopes is None or isinstance(slopes, Mapping)):
            raise InputError("the cost must return one number, or a number and a dict of its slopes")
        return float(value), slopes

    def value(self, rows: Floats) -> float:
        return self._call(rows)[0]

    def slopes(self, rows: Floats) -> Floats:
        """Its own, or else central differences, which take no runs."""
        given, slopes = self._call(rows)[1], np.zeros(rows.shape)
        for name, column in (given or {}).items():
            if name not in self.names:
                raise InputError(f"the cost has a slope by `{name}`, which it does not read; add that to `of`")
            check_shape(np.shape(column), f"the slope by `{name}`", rows.shape[:1], batch=False)
            slopes[:, self.names.index(name)] = floats(column, f"the slope by `{name}`")
        for at, value in np.ndenumerate(rows.copy()) if given is None else ():
            step = NUDGE * max(1.0, abs(value))
            rows[at] = value + step
            above = self.value(rows)
            rows[at] = value - step
            slopes[at], rows[at] = (above - self.value(rows)) / (2 * step), value
        return slopes


def check(
    scene: Scene,
    of: Names,
    wrt: Names = (),
    steps: int | None = None,
    *,
    time: float | None = None,
    cost: Callable[[dict[str, Floats]], Any] | None = None,
    tolerance: float = 1e-5,
    controls: Any = None,
    inputs: Names | None = None,
    set: Mapping[str, float] | None = None,
    state: State[Any] | None = None,
) -> Check:
    """Compare the derivatives of one run with central differences, at the best of several step sizes.

    Without a `cost` they are those of `grad`: of the quantities `of` at the end, by `wrt`.

    `cost(run)` is a cost of the whole run. `run[name]` has the `steps + 1` values of each of `of`. It returns a number,
    or a number and a dict of its slopes by those values, which are then checked too. The derivatives are by `wrt`,
    and by each of the `controls`: at a few single steps, and along a random change of all its steps.
    """
    batch = describe(scene, steps, time, controls, inputs, set, state)
    if batch.first is not None:
        raise InputError("check takes one run, not a batch; leave out the leading axis")
    of, wrt = scene._names(of), scene._names(wrt)
    if not wrt and (cost is None or controls is None):
        raise InputError("there is nothing to differentiate by; give `wrt`, or a `cost` with `controls`")
    passed, error, entries, sentences = _core.check(batch, of, wrt, tolerance, None if cost is None else Cost(cost, of))
    return Check(passed, error, tuple(CheckEntry(*entry) for entry in entries), **warn(sentences))
