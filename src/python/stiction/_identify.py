"""Fits parameters to recordings."""

from __future__ import annotations

import json
import os
import pathlib
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from . import _arrays, _core
from ._arrays import Floats, Path, count
from ._batch import spread
from ._core import InputError
from ._diagnostics import Diagnosed, warn
from ._page import HasPage
from ._scene import Scene
from ._tables import is_table, recordings

Unknowns: TypeAlias = str | Sequence[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Estimate:
    """A fitted parameter."""

    value: float
    #: Its 95% interval; None if it is not identifiable.
    interval: tuple[float, float] | None
    identifiable: bool
    start: float
    unit: str


@dataclass(frozen=True, eq=False, repr=False)
class Fit(HasPage, Diagnosed):
    """What `identify` found. `fit["friction"]` is an `Estimate`; the dicts are as in the command's JSON."""

    converged: bool
    parameters: dict[str, Estimate]
    #: The correlations of their errors, in their order; NaN where one has no interval.
    correlations: Floats
    misfit: dict[str, dict[str, float]]
    #: From the worst fitted to the best.
    recordings: list[dict[str, Any]]
    holdout: dict[str, Any] | None
    resampled: bool
    iterations: int
    unconverged_steps: int
    warnings: tuple[str, ...]
    #: The scene with the fitted values.
    scene: Scene
    _own: dict[str, float]
    _text: str
    _page: _core.Page
    #: The share of the steps whose derivatives took the fast path.
    fast_share: float = float("nan")
    #: For each candidate, whether it is `supported`, and its `gain`: the share by which it lowered the error.
    candidates: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Estimate:
        if name not in self.parameters:
            raise KeyError(f"{name!r} was not fitted; the fit has {list(self.parameters)}")
        return self.parameters[name]

    def __repr__(self) -> str:
        return self._text.rstrip()

    def to_html(self) -> str:
        """The page: the recordings beside their predictions, the residuals, and the loss along each parameter."""
        return self._page.html()

    def draw(self, count: int, seed: int = 0) -> list[dict[str, float]]:
        """So many sets of values of the scene's parameters, which scatter as the intervals and correlations say.

        They come in opposite pairs. A parameter without an interval keeps its value, with a warning.
        """
        rows = np.where(np.isnan(self.correlations), 0.0, self.correlations).tolist()
        correlations = {
            name: dict(zip(self.parameters, row, strict=True)) for name, row in zip(self.parameters, rows, strict=True)
        }
        text = json.dumps(
            {"parameters": {name: vars(own) for name, own in self.parameters.items()}, "correlations": correlations}
        )
        draws, sentences = _core.draw(
            self.scene._core, text, _arrays.count(count, "count"), _arrays.count(seed, "seed")
        )
        warn(sentences)
        return [dict(draw) for draw in draws]

    def save(self, path: Path) -> None:
        """Write the scene's own file or text with the fitted values, and nothing else changed."""
        source = self.scene._source
        if source is None:
            raise InputError("this scene has no file or text of its own; load it with stiction.load")
        with tempfile.TemporaryDirectory() as folder:
            copy = pathlib.Path(folder, "scene.xml")
            copy.write_text(source.text or "", encoding="utf-8")
            _core.save_fitted(source.path or copy, source.options, list(self._own), list(self._own.values()), path)


@dataclass(frozen=True)
class Request:
    """The options of a fit, for the core."""

    unknowns: list[str]
    ties: list[str]
    candidates: list[str]
    priors: list[tuple[str, float, float]]
    noise: list[tuple[str, float]]
    holdout: float
    use_velocities: bool
    read_before_command: bool
    max_iterations: int
    farm: Callable[[list[tuple[int, str]]], list[Any]] | None


def _unknown(name: str, guess: Any) -> str:
    numbers = list(guess) if isinstance(guess, tuple | list) else [guess]
    try:
        if len(numbers) in (1, 3):
            return f"{name}=" + ":".join("" if own is None else repr(float(own)) for own in numbers)
    except (TypeError, ValueError):
        pass
    raise InputError(f"`{name}` has the guess {guess!r}; give None, a start, or (start, min, max)")


def _unknowns(given: Unknowns) -> list[str]:
    if isinstance(given, Mapping):
        return [_unknown(name, guess) for name, guess in given.items()]
    return [given] if isinstance(given, str) else list(given)


def _prior(name: str, prior: Any) -> tuple[str, float, float]:
    try:
        mean, deviation = prior
        return name, float(mean), float(deviation)
    except (TypeError, ValueError):
        raise InputError(f"`{name}` has the prior {prior!r}; give (mean, standard deviation)") from None


def identify(
    scene: Scene,
    data: Any,
    fit: Unknowns = (),
    *,
    tie: Unknowns = (),
    candidate: Unknowns = (),
    prior: Mapping[str, tuple[float, float]] | None = None,
    noise: Mapping[str, float] | None = None,
    holdout: float = 0.0,
    columns: Mapping[str, str] | None = None,
    rate: float | None = None,
    span: tuple[float | None, float | None] | None = None,
    use_velocities: bool = False,
    read_before_command: bool = False,
    max_iterations: int = 100,
    executor: Executor | None = None,
) -> Fit:
    """Find the parameters with which the scene best predicts some recordings, and how far to trust them.

    Args:
        data: A recording or a list of them. Each is a path to a file or a folder, a dict of arrays, or a data frame,
            with `time` and any quantities. NaN is a missing value.
        fit: A name or a list of them, each as `NAME[=START[:MIN:MAX]]`; or a dict from names to None, a start, or
            `(start, min, max)`. A pattern such as `*.damping` stands for each match.
        tie: The same, where each pattern, or each list with commas such as `"a.mass,b.mass"`, is fitted as one value.
        candidate: The same as `fit`, for what is fitted only if that predicts data kept back clearly better.
        prior: A mean and a standard deviation for some of them.
        noise: The standard deviation of some columns' noise.
        holdout: The share of the recordings to keep back and test on.
        columns: A lab's own headers, with the quantities that they stand for. A minus negates one.
        rate: The rate (Hz) of a column `frame`, or else of the rows, in place of times.
        span: The first and the last time to use (s).
        use_velocities: Whether to fit a velocity even where its position is recorded.
        read_before_command: Whether each row was measured before its command was sent.
        executor: Where the runs are made. The result has the same bits as without one.
    """
    if not isinstance(scene, Scene):
        raise InputError(f"expected a stiction.Scene, from stiction.load, but got {type(scene).__name__}")
    is_one = isinstance(data, str | os.PathLike | np.ndarray) or is_table(data) or not hasattr(data, "__iter__")
    given = enumerate([data] if is_one else data)
    logs = [log for index, own in given for log in recordings(scene, own, f"recording {index}", columns, rate, span)]
    fitted = scene.copy()

    def farm(jobs: list[tuple[int, str]]) -> list[Any]:
        assert executor is not None
        named = [(logs[index], job) for index, job in jobs]
        return spread(executor, _core.work, len(jobs), lambda own: (fitted._core, named[own.start : own.stop]))

    request = Request(
        unknowns=_unknowns(fit),
        ties=_unknowns(tie),
        candidates=_unknowns(candidate),
        priors=[_prior(name, own) for name, own in (prior or {}).items()],
        noise=list((noise or {}).items()),
        holdout=holdout,
        use_velocities=use_velocities,
        read_before_command=read_before_command,
        max_iterations=count(max_iterations, "max_iterations"),
        farm=None if executor is None else farm,
    )
    text, description, sentences, own_names, page = _core.identify(fitted._core, logs, request)
    found = json.loads(text)
    parameters = {
        name: Estimate(**{**own, "interval": own["interval"] and tuple(own["interval"])})
        for name, own in found.pop("parameters").items()
    }
    correlations = np.array([list(row.values()) for row in found.pop("correlations").values()], dtype=np.float64)
    own = {name: parameters[name].value for name in own_names}
    fitted._core.set(list(own), list(own.values()))
    return Fit(
        **found,
        parameters=parameters,
        correlations=correlations,
        **warn(sentences),
        scene=fitted,
        _own=own,
        _text=description,
        _page=page,
    )
