"""A differentiable step and rollout for PyTorch. `backward` is one reverse sweep of the simulator."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

try:
    import torch
except ImportError as error:
    raise ImportError("stiction.torch needs PyTorch; pip install 'stiction[torch]'") from error

from ._differentiable import BaseSimulator, Function, Trajectory
from ._scene import State

__all__ = ["Simulator", "State", "Trajectory"]


def _numpy(tensors: Any) -> list[Any]:
    return [(own if own.dtype == torch.int32 else own.double()).detach().cpu().numpy() for own in tensors]


def _tensor(array: Any, like: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(array).to(like)


class _Call(torch.autograd.Function):
    """A call whose tensors all have the same leading axes, so that `torch.vmap` only has to add one."""

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *weights: Any) -> Any:
        raise NotImplementedError("stiction has first derivatives only")

    @classmethod
    def vmap(cls, info: Any, axes: Any, *arguments: Any) -> Any:
        def batched(own: Any, axis: int | None) -> Any:
            if not isinstance(own, torch.Tensor):
                return own
            return own.expand(info.batch_size, *own.shape) if axis is None else own.movedim(axis, 0)

        return cls.apply(*map(batched, arguments, axes)), 0


class _Backward(_Call):
    @staticmethod
    def forward(function: Function, by_params: bool, *tensors: torch.Tensor) -> Any:
        start, memory, controls, params, weights = _numpy(tensors)
        found = function.backward(start, memory, controls, params, weights, by_params)
        return tuple(_tensor(own, tensors[0]) for own in found)


class _Tangent(_Call):
    @staticmethod
    def forward(function: Function, *tensors: torch.Tensor) -> Any:
        return _tensor(function.tangent(*_numpy(tensors)), tensors[0])


class _Rollout(_Call):
    @staticmethod
    def forward(function: Function, *tensors: torch.Tensor) -> Any:
        rows, memory = function.forward(*_numpy(tensors))
        return _tensor(rows, tensors[0]), _tensor(memory, tensors[1])

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.function, *tensors = inputs
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        ctx.mark_non_differentiable(output[1])

    @staticmethod
    def backward(ctx: Any, *weights: Any) -> Any:
        start, controls, params = _Backward.apply(ctx.function, ctx.needs_input_grad[4], *ctx.saved_tensors, weights[0])
        return None, start, None, controls, params

    @staticmethod
    def jvp(ctx: Any, *changes: Any) -> Any:
        return _Tangent.apply(ctx.function, *ctx.saved_tensors, changes[1], changes[3], changes[4]), None


class Simulator(BaseSimulator[torch.Tensor]):
    """A copy of a scene, as differentiable functions of tensors.

    >>> simulator = stiction.torch.Simulator(scene, params="friction", of="block.x")       # doctest: +SKIP
    >>> friction = torch.tensor([0.3], requires_grad=True)                                 # doctest: +SKIP
    >>> simulator.rollout(simulator.state(), params=friction, steps=500).values[-1, 0].backward()  # doctest: +SKIP

    `params`, `inputs` and `of` name what calls give and read. Any leading axes of a tensor run on all cores.
    The physics is in double precision on the CPU. Results have the widest type and the device of the arguments.
    """

    def state(self, dtype: torch.dtype = torch.float64) -> State[torch.Tensor]:
        """The scene's own state. Change a part with `replace`, as in `simulator.state().replace(qvel=v)`."""
        own = super().state()
        return State(own.qpos.to(dtype), own.qvel.to(dtype), own.act.to(dtype), own.memory)

    def _array(self, value: Any, like: Any = None) -> torch.Tensor:
        if isinstance(value, torch.Tensor):
            return value
        tensor = torch.tensor(np.asarray(value))
        return tensor.to(like) if isinstance(like, torch.Tensor) and tensor.is_floating_point() else tensor

    def _broadcast(self, array: Any, shape: tuple[int, ...]) -> Any:
        return array.expand(shape)

    def _apply(self, parts: list[Any], memory: Any, controls: Any, params: Any) -> tuple[Any, Any]:
        given = [*parts, controls, params]
        dtype = functools.reduce(torch.promote_types, [own.dtype for own in given], torch.float32)
        device = next((own.device for own in given if own.device.type != "cpu"), parts[0].device)
        *parts, controls, params = (own.to(device, dtype) for own in given)
        rows, memory = _Rollout.apply(self._function, torch.cat(parts, dim=-1), memory, controls, params)
        return rows, memory
