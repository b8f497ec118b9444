"""A differentiable step and rollout for PyTorch. `backward` is one reverse sweep of the simulator."""

from __future__ import annotations

import functools
import inspect
from typing import Any

import numpy as np

try:
    import torch
except ImportError as error:
    raise ImportError("stiction.torch needs PyTorch; pip install 'stiction[torch]'") from error

from torch.utils import _pytree

from ._arrays import unmasked
from ._differentiable import BaseSimulator, Function, Trajectory
from ._scene import State

__all__ = ["Simulator", "State", "Trajectory"]


def _register(kind: type) -> None:
    """Let `torch.vmap` and its like take and give a dataclass of tensors."""
    _pytree.register_pytree_node(kind, lambda own: (list(vars(own).values()), None), lambda parts, _: kind(*parts))


_register(State)
_register(Trajectory)


def _numpy(tensor: torch.Tensor) -> Any:
    """It goes to the CPU as it is, since another device may have no doubles. NumPy has no `bfloat16`."""
    return (tensor.cpu().float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def _tensors(arrays: Any, like: torch.Tensor) -> list[torch.Tensor]:
    """Likewise, they leave the CPU in the type of the result."""
    tensors = [torch.from_numpy(array) for array in arrays]
    if like.dtype != torch.float64:
        tensors = [own.to(like.dtype) for own in tensors]
    return tensors if like.is_cpu else [own.to(like.device) for own in tensors]


def _joined(is_step: bool, qpos: Any, qvel: Any, act: Any, controls: Any, params: Any) -> list[Any]:
    """A start, controls and parameters, or their changes, as `Function` takes them."""
    rows = _numpy(controls)
    start = np.concatenate([_numpy(qpos), _numpy(qvel), _numpy(act)], axis=-1)
    return [start, rows[..., None, :] if is_step else rows, _numpy(params)]


def _arguments(is_step: bool, tensors: Any) -> list[Any]:
    start, controls, params = _joined(is_step, *tensors[:3], *tensors[4:6])
    return [start, _numpy(tensors[3]), controls, params]


def _outputs(function: Function, is_step: bool, rows: Any, like: torch.Tensor) -> list[torch.Tensor]:
    parts = function.split(rows[..., 0, :])[:3] if is_step else function.split(rows)
    return _tensors([part.copy() for part in parts], like)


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
    def forward(*arguments: Any) -> Any:
        function, is_step, by_params, *tensors = arguments
        arrays = _arguments(is_step, tensors)
        weights = np.zeros((*arrays[2].shape[:-1], function.size + len(function.of)))
        for slot, given in zip(function.split(weights[..., 0, :] if is_step else weights), tensors[6:], strict=False):
            if given is not None:
                slot[...] = _numpy(given)
        start, controls, params = function.backward(*arrays, weights, by_params=by_params)
        return tuple(_tensors([*function.split(start)[:3], controls.reshape(tensors[4].shape), params], tensors[0]))


class _Tangent(_Call):
    @staticmethod
    def forward(*arguments: Any) -> Any:
        function, is_step, *tensors = arguments
        rows = function.tangent(*_arguments(is_step, tensors), *_joined(is_step, *tensors[6:]))
        return tuple(_outputs(function, is_step, rows, tensors[0]))


class _Rollout(_Call):
    """Takes the function, whether this is one step, whether to keep its record, and the tensors."""

    @staticmethod
    def forward(*arguments: Any) -> Any:
        function, is_step, keeps, *tensors = arguments
        rows, memory = function.forward(*_arguments(is_step, tensors), keeps=keeps)
        qpos, qvel, act, *values = _outputs(function, is_step, rows, tensors[0])
        return qpos, qvel, act, torch.from_numpy(memory).to(tensors[3].device), *values

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.function, ctx.is_step, _, *tensors = inputs
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        ctx.mark_non_differentiable(output[3])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *weights: Any) -> Any:
        about = ctx.function, ctx.is_step, ctx.needs_input_grad[8]
        qpos, qvel, act, controls, params = _Backward.apply(*about, *ctx.saved_tensors, *weights[:3], *weights[4:])
        return None, None, None, qpos, qvel, act, None, controls, params

    @staticmethod
    def jvp(ctx: Any, *changes: Any) -> Any:
        pairs = zip(changes[3:], ctx.saved_tensors, strict=True)
        given = [torch.zeros_like(own) if change is None else change for change, own in pairs]
        qpos, qvel, act, *values = _Tangent.apply(ctx.function, ctx.is_step, *ctx.saved_tensors, *given[:3], *given[4:])
        return qpos, qvel, act, None, *values


# `apply` looks at the signature on every call, which takes as long as several steps unless it is known.
for _kind in (_Backward, _Rollout):
    vars(_kind.forward)["__signature__"] = inspect.signature(_kind.forward)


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
        tensor = torch.from_numpy(np.array(unmasked(value, "an argument")))
        return tensor.to(like) if isinstance(like, torch.Tensor) and tensor.is_floating_point() else tensor

    def _broadcast(self, array: Any, shape: tuple[int, ...]) -> Any:
        return array.expand(shape)

    def _apply(self, is_step: bool, *arrays: Any) -> tuple[Any, ...]:
        given = [*arrays[:3], *arrays[4:]]
        dtype = functools.reduce(torch.promote_types, {own.dtype for own in given}, torch.float32)
        device = next((own.device for own in given if not own.is_cpu), arrays[0].device)
        given = [own if own.dtype == dtype and own.device == device else own.to(dtype).to(device) for own in given]
        keeps = torch.is_grad_enabled() and any(own.requires_grad for own in given)
        return tuple(_Rollout.apply(self._function, is_step, keeps, *given[:3], arrays[3], *given[3:]))
