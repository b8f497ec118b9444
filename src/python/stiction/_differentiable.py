"""What PyTorch and JAX share: a rollout as a function of arrays with any leading axes, and its two derivatives."""

from __future__ import annotations

import dataclasses
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic

import numpy as np

from . import _core
from ._arrays import Floats, Names, Words, count, floats, padded
from ._batch import Batch
from ._core import InputError, RunError
from ._diagnostics import warn
from ._scene import Array, Scene, State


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

    All the arguments of a call have the same leading axes. A row holds the numbers of a state, and then `of`.
    """

    def __init__(self, scene: Scene, params: list[str], inputs: list[str], of: list[str], width: int) -> None:
        self.of, self.width, self.size = of, width, scene.nq + scene.nv + scene.na
        nothing = np.zeros((1, 0, 0))
        self._empty = Batch(scene._core, 1, None, 0, None, params, nothing[0], inputs, nothing)
        _core.check_differentiable(self._empty)

    def _batch(self, start: Any, memory: Any, controls: Any, params: Any) -> Batch:
        lead = np.shape(start)[:-1]
        return dataclasses.replace(
            self._empty,
            size=math.prod(lead),
            first=0 if lead else None,
            steps=np.shape(controls)[-2],
            start=(_flat(floats(start, "the state"), 1), _flat(np.asarray(memory), 1)),
            values=_flat(floats(params, "params"), 1),
            controls=_flat(floats(controls, "controls"), 2),
        )

    def _rows_shape(self, controls: Any) -> tuple[int, ...]:
        return (*np.shape(controls)[:-1], self.size + len(self.of))

    def forward(self, start: Any, memory: Any, controls: Any, params: Any) -> tuple[Floats, Words]:
        """The rows, and the memory at the end."""
        batch = self._batch(start, memory, controls, params)
        members = _core.rollout(batch, self.of, True)
        memories = padded([member[2] for member in members], self.width)
        if memories.shape[1] > self.width:
            raise RunError("the memory has no room for all the contacts; give the simulator a larger `max_contacts`")
        warn(batch.warnings([member[5] for member in members]))
        rows = np.array([member[0][1:] for member in members]).reshape(self._rows_shape(controls))
        return rows, memories.reshape(np.shape(memory))

    def backward(
        self, start: Any, memory: Any, controls: Any, params: Any, weights: Any, by_params: bool
    ) -> tuple[Floats, Floats, Floats]:
        """The derivatives of the weighted rows by the start, the controls and, if asked for, the parameters."""
        batch = self._batch(start, memory, controls, params)
        padding = np.pad(_flat(floats(weights, "the gradient of the rollout"), 2), ((0, 0), (1, 0), (0, 0)))
        members = _core.pull(batch, self.of, True, batch.names if by_params else [], padding)
        warn(batch.warnings([member[5] for member in members]))
        by_start, by_controls, by_values = (np.array([member[part] for member in members]) for part in (1, 3, 4))
        by_values = by_values.reshape(np.shape(params)) if by_params else np.zeros(np.shape(params))
        return by_start.reshape(np.shape(start)), by_controls.reshape(np.shape(controls)), by_values

    def tangent(self, start: Any, memory: Any, controls: Any, params: Any, *changes: Any) -> Floats:
        """The change of the rows, for changes of the start, the controls and the parameters."""
        flat = [_flat(floats(change, "a tangent"), axes) for change, axes in zip(changes, (1, 2, 1), strict=True)]
        members = _core.push(self._batch(start, memory, controls, params), self.of, (flat[0], flat[1], flat[2]))
        return np.array([rows[1:] for (rows,) in members]).reshape(self._rows_shape(controls))


def _flat(array: Any, axes: int) -> Any:
    """The array with one leading axis, before its last `axes`."""
    return array.reshape(math.prod(array.shape[:-axes]), *array.shape[-axes:])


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
    def _apply(self, parts: list[Any], memory: Any, controls: Any, params: Any) -> tuple[Any, Any]:
        """`Function.forward`, on the framework's tape, with the start's numbers in parts."""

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
        rows = None if controls is None else self._array(controls, state.qpos)
        if rows is not None and rows.ndim == 0:
            raise InputError(f"controls is one number; expected the shape (..., {len(self.input_names)})")
        return self.rollout(state, None if rows is None else rows[..., None, :], params, steps=1).final

    def rollout(
        self, state: State[Array], controls: Any = None, params: Any = None, *, steps: int | None = None
    ) -> Trajectory[Array]:
        """A run with controls `(..., steps, inputs)`, or of `steps` steps with the scene's own."""
        if not isinstance(state, State):
            raise InputError(f"expected a stiction.State, such as simulator.state(), but got {type(state).__name__}")
        if controls is None and steps is None:
            raise InputError("give `steps`, or controls with a row for each step")
        controls = np.tile(self._held, (count(steps, "steps"), 1)) if controls is None else controls
        named = {**vars(state), "controls": controls, "params": self._values if params is None else params}
        arrays = {name: self._array(value, state.qpos) for name, value in named.items()}
        shapes = {name: tuple(array.shape) for name, array in arrays.items()}
        steps = (shapes["controls"][-2:-1] or (1,))[0] if steps is None else steps
        nq, nv, na, _ = self._scene._core.sizes()
        ends = [(nq,), (nv,), (na,), (self._function.width,), (steps, len(self.input_names)), (len(self._values),)]
        for (name, shape), end in zip(shapes.items(), ends, strict=True):
            if shape[-len(end) :] != end:
                raise InputError(f"{name} has the shape {shape}; expected (..., {', '.join(map(str, end))})")
        if steps == 0 or "int32" not in str(arrays["memory"].dtype):
            raise InputError("a rollout needs one step or more, and the memory as it was returned, in int32")
        try:
            lead = np.broadcast_shapes(*(shape[: -len(end)] for shape, end in zip(shapes.values(), ends, strict=True)))
        except ValueError:
            raise InputError(f"the leading axes of these shapes do not broadcast: {shapes}") from None
        full = [self._broadcast(array, (*lead, *end)) for array, end in zip(arrays.values(), ends, strict=True)]
        rows, memory = self._apply(full[:3], *full[3:])
        states, final = self._scene._split(rows, None), self._scene._split(rows[..., -1, :], memory)
        return Trajectory(states.qpos, states.qvel, states.act, rows[..., nq + nv + na :], final)
