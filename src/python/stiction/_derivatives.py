"""Gradients of runs, and Jacobians of steps. The keywords that they share are `rollout`'s."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._arrays import Floats, Names, check_shape, floats
from ._batch import describe, merged, run
from ._check import Check as Check  # Pickles of format 1 name these two here.
from ._check import CheckEntry as CheckEntry
from ._core import InputError
from ._diagnostics import Diagnosed, warn
from ._scene import Scene, State


@dataclass(frozen=True, eq=False)
class Gradient(Diagnosed):
    """Values at the end of a run, with their derivatives. `gradient["block.x", "friction"]` is one of them."""

    of: tuple[str, ...]
    wrt: tuple[str, ...]
    #: `(..., len(of))`.
    values: Floats
    #: `(..., len(of), len(wrt))`.
    derivatives: Floats
    #: What makes a derivative doubtful, and why each one that is zero is.
    warnings: tuple[str, ...]

    def __getitem__(self, names: tuple[str, str]) -> Any:
        if not (isinstance(names, tuple) and len(names) == 2 and names[0] in self.of and names[1] in self.wrt):
            raise KeyError(f"expected one of {list(self.of)} and one of {list(self.wrt)}, but got {names!r}")
        return self.derivatives[..., self.of.index(names[0]), self.wrt.index(names[1])][()]


def grad(
    scene: Scene,
    of: Names,
    wrt: Names,
    steps: int | None = None,
    *,
    time: float | None = None,
    mode: Literal["forward", "reverse"] | None = None,
    controls: Any = None,
    inputs: Names | None = None,
    set: Mapping[str, ArrayLike] | None = None,
    state: State[Any] | None = None,
    executor: Executor | None = None,
) -> Gradient:
    """Differentiate the quantities `of`, at the end of a run, by the quantities `wrt`, at its start.

    The default `mode` is the cheaper. For a derivative by the controls of each step, see `reverse`.
    """
    if mode not in (None, "forward", "reverse"):
        raise InputError(f"the mode is {mode!r}; give 'forward', 'reverse' or None")
    batch = describe(scene, steps, time, controls, inputs, set, state)
    of, wrt = scene._names(of), scene._names(wrt)
    members = run(_core.grad, batch, executor, of, wrt, None if mode is None else mode == "reverse")
    values, derivatives, sentences = zip(*members, strict=True)
    return Gradient(tuple(of), tuple(wrt), batch.joined(values), batch.joined(derivatives), **warn(merged(sentences)))


@dataclass(frozen=True, eq=False)
class Sensitivity(Diagnosed):
    """A weighted sum over a run, with its derivatives."""

    value: Any
    #: By the start, in the tangent space: `(..., 2 nv + na)`.
    by_state: Floats
    #: By each input during each step: `(..., steps, inputs)`.
    by_control: Floats
    #: By each of `wrt`: `(..., len(wrt))`.
    by_quantity: Floats
    warnings: tuple[str, ...]


def reverse(
    scene: Scene,
    weights: Mapping[str, ArrayLike],
    wrt: Names = (),
    steps: int | None = None,
    *,
    time: float | None = None,
    controls: Any = None,
    inputs: Names | None = None,
    set: Mapping[str, ArrayLike] | None = None,
    state: State[Any] | None = None,
    executor: Executor | None = None,
) -> Sensitivity:
    """Differentiate a weighted sum of quantities by the start, by every step's controls and by `wrt`, in one sweep.

    A weight is a number, for the end of the run, or an array with one for each row of a rollout: `(steps + 1,)` or
    `(batch, steps + 1)`. For any cost of a rollout, give the cost's slopes as the weights.
    """
    batch = describe(scene, steps, time, controls, inputs, set, state)
    weights = scene._each(weights)
    arrays = [floats(weight, f"the weight of `{name}`") for name, weight in weights.items()]
    table = np.zeros((batch.size if any(own.ndim == 2 for own in arrays) else 1, batch.steps + 1, len(arrays)))
    for column, (name, array) in enumerate(zip(weights, arrays, strict=True)):
        if array.ndim == 0:
            table[:, -1, column] = array
        elif check_shape(array.shape, f"the weight of `{name}`", (batch.steps + 1,)) in (None, batch.size):
            table[..., column] = array
        else:
            raise InputError(f"the weight of `{name}` has {len(array)} members, and the batch has {batch.size}")
    members = run(_core.pull, batch, executor, list(weights), scene._names(wrt), table)
    value, by_state, by_control, by_quantity, sentences = zip(*members, strict=True)
    parts = [batch.joined(part) for part in (value, by_state, by_control, by_quantity)]
    return Sensitivity(parts[0], parts[1], parts[2], parts[3], **warn(merged(sentences)))


@dataclass(frozen=True, eq=False)
class Jacobians:
    """How the state after a step follows what came before, in the tangent space of MuJoCo's `mjd_transitionFD`."""

    #: `(..., 2 nv + na, 2 nv + na)`.
    by_state: Floats
    #: `(..., 2 nv + na, nu)`.
    by_control: Floats
    #: `(..., 2 nv + na, len(wrt))`.
    by_quantity: Floats
    converged: Any


def jacobians(
    scene: Scene,
    wrt: Names = (),
    *,
    ctrl: ArrayLike | None = None,
    set: Mapping[str, ArrayLike] | None = None,
    state: State[Any] | None = None,
    executor: Executor | None = None,
) -> Jacobians:
    """Differentiate one step by the state, the controls and `wrt`. `ctrl` has the shape `(nu,)` or `(batch, nu)`."""
    rows = None if ctrl is None else floats(ctrl, "ctrl")
    if rows is not None:
        check_shape(rows.shape, "ctrl", (scene.nu,))
    batch = describe(scene, 1, None, None if rows is None else rows[..., None, :], None, set, state)
    members = run(_core.jacobians, batch, executor, scene._names(wrt))
    result = Jacobians(*(batch.joined(part) for part in zip(*members, strict=True)))
    warn(
        []
        if np.all(result.converged)
        else [("unconverged_step", "The solve did not converge, so the Jacobians may be wrong.")]
    )
    return result
