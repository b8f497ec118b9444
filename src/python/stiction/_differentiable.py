"""What PyTorch and JAX share: a rollout as a function of arrays with any leading axes, and its two derivatives."""

from __future__ import annotations

import contextlib
import functools
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias

import numpy as np

from . import _core
from ._arrays import Floats, Names, Words, count, padded
from ._batch import Batch, merged
from ._core import InputError
from ._diagnostics import warn
from ._scene import Array, Scene, State

#: A start's numbers, its memory, the controls and the parameters, each with a row for each member. Then the steps,
#: whether the user gave a batch, and whether a member that fails gives NaN.
Call: TypeAlias = tuple[Floats, Words, Floats, Floats, tuple[int, bool, bool]]

_ARGUMENTS = ("qpos", "qvel", "act", "memory", "controls", "params")


@dataclass(frozen=True, eq=False)
class Trajectory(Generic[Array]):
    """A differentiable rollout. Each array has a row for the state after each step, so none for the start."""

    #: `(..., steps, nq)`, and so on.
    qpos: Array
    qvel: Array
    act: Array
    #: The simulator's `of`: `(..., steps, len(of))`.
    values: Array
    #: The state at the end, from which another call can go on.
    final: State[Array]


class Function:
    """Maps a start's numbers, its memory, controls and parameters to rows and a memory.

    All the arrays of a call have the same leading axes. A row holds the numbers of a state, and then `of`. A call that
    `is_lenient` raises nothing, and gives NaN for each member that fails.
    """

    def __init__(self, scene: Scene, params: list[str], inputs: list[str], of: list[str], width: int) -> None:
        self.of, self.width, self.size = of, width, scene.nq + scene.nv + scene.na
        nothing = np.zeros((1, 0, 0))
        self._empty = Batch(scene._core, 1, None, 0, None, params, nothing[0], inputs, nothing)
        self._core = _core.Function(self._empty, of)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_core", "ends")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _core=_core.Function(state["_empty"], state["of"]))

    @functools.cached_property
    def ends(self) -> tuple[int, int, int]:
        """Where the positions, the velocities and the activations end in a row."""
        nq, nv, _, _ = self._empty.scene.sizes()
        return nq, nq + nv, self.size

    def split(self, rows: Any) -> tuple[Any, Any, Any, Any]:
        """The positions, the velocities, the activations and `of`."""
        nq, moving, size = self.ends
        return rows[..., :nq], rows[..., nq:moving], rows[..., moving:size], rows[..., size:]

    def words(self, memory: Any) -> int:
        """The width of the memory that follows this one."""
        return max(self.width, int(memory.shape[-1]))

    def forward(self, *arrays: Any, keeps: bool, is_lenient: bool = False) -> tuple[Floats, Words]:
        """The rows, and the memory at the end. If it `keeps` its record, `backward` need not take the run again."""
        call, words = _call(arrays, is_lenient), self.words(arrays[1])
        rows, memory, warnings = self._core.forward(call, words, keeps)
        _warn(call, warnings)
        return rows.reshape(*arrays[2].shape[:-1], self.size + len(self.of)), memory.reshape(
            *arrays[1].shape[:-1], words
        )

    def backward(self, *arrays: Any, by_params: bool, is_lenient: bool = False) -> tuple[Floats, Floats, Floats]:
        """The derivatives of the weighted rows by the start, the controls and any parameters. Weights come last."""
        call = _call(arrays, is_lenient)
        weights = _rows(arrays[4], len(call[0]), 2)
        found, _, warnings = self._core.backward(call, weights, by_params)
        size, last = self.size, self.size + call[2].shape[1]
        found = found.reshape(len(weights), last + call[3].shape[1])
        if warnings:
            _warn(call, warnings)
            # So a loss that leaves out a failed member stays finite.
            found[~weights.any(axis=1)] = 0.0
        start, _, controls, params, _ = arrays
        return (
            found[:, :size].reshape(start.shape),
            found[:, size:last].reshape(controls.shape),
            found[:, last:].reshape(params.shape),
        )

    def tangent(self, *arrays: Any, is_lenient: bool = False) -> Floats:
        """The change of the rows, for the changes of the start, the controls and the parameters that come last."""
        call = _call(arrays, is_lenient)
        changes = [_rows(own, len(call[0]), axes) for own, axes in zip(arrays[4:], (1, 2, 1), strict=True)]
        rows, _, warnings = self._core.tangent(call, np.concatenate(changes, axis=1))
        _warn(call, warnings)
        return rows.reshape(*arrays[2].shape[:-1], self.size + len(self.of))


def _rows(array: Any, size: int, axes: int) -> Any:
    """The array in double precision, with its last axes as one and the others as another."""
    return np.asarray(array, np.float64).reshape(size, math.prod(array.shape[-axes:]))


def _call(arrays: Any, is_lenient: bool) -> Call:
    start, memory, controls, params = arrays[:4]
    size, about = math.prod(start.shape[:-1]), (controls.shape[-2], start.ndim > 1, is_lenient)
    words = memory.reshape(size, memory.shape[-1])
    return _rows(start, size, 1), words, _rows(controls, size, 2), _rows(params, size, 1), about


def _warn(call: Call, warnings: list[tuple[int, list[tuple[str, str]]]]) -> None:
    if warnings:
        size, own = len(call[0]), dict(warnings)
        # A filter may make a warning an error, which a lenient call must not raise.
        with contextlib.suppress(Warning) if call[4][2] else contextlib.nullcontext():
            warn(merged([own.get(member, []) for member in range(size)]))


class BaseSimulator(ABC, Generic[Array]):
    """A copy of a scene, as differentiable functions.

    Args:
        params: The parameters that calls may give and differentiate by. Any of them makes the backward pass slower.
        inputs: The controls and applied forces; by default every actuator's control.
        of: Further quantities that a rollout reads after each step.
        max_contacts: The loaded contacts and limits that a state's memory has room for. The default suits the scene.

    Arguments may have any leading axes, which broadcast and run on all cores. The physics is in double precision on the
    CPU, and results take the type of the arguments.
    """

    def __init__(
        self,
        scene: Scene,
        *,
        params: Names = (),
        inputs: Names | None = None,
        of: Names = (),
        max_contacts: int | None = None,
    ) -> None:
        self._scene = scene = scene.copy()
        self.param_names, self.of = scene._names(params), scene._names(of)
        self.input_names = scene.control_names if inputs is None else scene._names(inputs)
        room = None if max_contacts is None else min(count(max_contacts, "max_contacts"), 10**6)
        width = max(scene._core.memory_width(room), len(scene.state.memory))
        self._function = Function(scene, self.param_names, self.input_names, self.of, width)
        self._values, self._held = scene.get(self.param_names), scene.get(self.input_names)
        scene.get(self.of)

    def __repr__(self) -> str:
        return (
            f"<{type(self).__module__}.Simulator: inputs={self.input_names}, params={self.param_names}, of={self.of}>"
        )

    @abstractmethod
    def _array(self, value: Any, like: Any = None) -> Any:
        """The framework's array. What is not one yet takes the floating type of `like`."""

    @abstractmethod
    def _broadcast(self, array: Any, shape: tuple[int, ...]) -> Any: ...

    @abstractmethod
    def _apply(self, is_step: bool, *arrays: Any) -> tuple[Any, ...]:
        """`Function.forward` on the framework's tape, with states in their parts: `qpos`, `qvel`, `act` and `memory`.

        It takes a state, controls and parameters, and gives states and `of`. A step has neither that axis nor `of`.
        """

    def state(self) -> State[Array]:
        """The scene's own state. Change a part with `replace`, as in `simulator.state().replace(qvel=v)`."""
        own = self._scene.state
        memory = padded([own.memory], self._function.width)[0]
        return State(*(self._array(part) for part in (own.qpos, own.qvel, own.act, memory)))

    def params(self) -> Array:
        """The scene's own values of the parameters."""
        values: Array = self._array(self._values)
        return values

    def step(self, state: State[Array], controls: Any = None, params: Any = None) -> State[Array]:
        """The state after one step. `controls` is `(..., inputs)` and `params` is `(..., params)`."""
        return State(*self._run(state, self._held if controls is None else controls, params, ()))

    def rollout(
        self, state: State[Array], controls: Any = None, params: Any = None, *, steps: int | None = None
    ) -> Trajectory[Array]:
        """A run with controls `(..., steps, inputs)`, or of `steps` steps with the scene's own."""
        if controls is None and steps is None:
            raise InputError("give `steps`, or controls with a row for each step")
        controls = np.tile(self._held, (count(steps, "steps"), 1)) if controls is None else controls
        steps = (np.shape(controls)[-2:-1] or (1,))[0] if steps is None else steps
        if steps == 0:
            raise InputError("a rollout needs one step or more")
        *parts, memory, values = self._run(state, controls, params, (steps,))
        qpos, qvel, act = (part[..., -1, :] for part in parts)
        return Trajectory(parts[0], parts[1], parts[2], values, State(qpos, qvel, act, memory))

    def _run(self, state: State[Array], controls: Any, params: Any, steps: tuple[int, ...]) -> tuple[Any, ...]:
        """Check the arguments, give them the same leading axes, and apply the function."""
        if not isinstance(state, State):
            raise InputError(f"expected a stiction.State, such as simulator.state(), but got {type(state).__name__}")
        given = state.qpos, state.qvel, state.act, state.memory, controls, self._values if params is None else params
        arrays = [self._array(value, state.qpos) for value in given]
        shapes, (nq, nv, na, _) = [tuple(array.shape) for array in arrays], self._scene._core.sizes()
        ends = [(nq,), (nv,), (na,), shapes[3][-1:] or (0,), (*steps, len(self._held)), (len(self._values),)]
        for name, shape, end in zip(_ARGUMENTS, shapes, ends, strict=True):
            if shape[-len(end) :] != end:
                raise InputError(f"{name} has the shape {shape}; expected (..., {', '.join(map(str, end))})")
        if not str(arrays[3].dtype).endswith("int32"):
            raise InputError(f"the state's memory holds {arrays[3].dtype}; pass it on as it was returned, in int32")
        leads = [shape[: -len(end)] for shape, end in zip(shapes, ends, strict=True)]
        lead = max(leads, key=len)
        if any(own and own != lead for own in leads):
            try:
                lead = np.broadcast_shapes(*leads)
            except ValueError:
                named = dict(zip(_ARGUMENTS, shapes, strict=True))
                raise InputError(f"the leading axes of these shapes do not broadcast: {named}") from None
        each = zip(arrays, leads, ends, strict=True)
        return self._apply(
            not steps, *(own if has == lead else self._broadcast(own, lead + end) for own, has, end in each)
        )
