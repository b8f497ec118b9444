"""A differentiable step and rollout for JAX. They work under `jit`, `vmap` and `scan`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

try:
    import jax
except ImportError as error:
    raise ImportError("stiction.jax needs JAX; pip install 'stiction[jax]'") from error
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from ._differentiable import BaseSimulator, Function, Trajectory
from ._scene import State

__all__ = ["Simulator", "State", "Trajectory"]

for _kind, _fields in [
    (State, ["qpos", "qvel", "act", "memory"]),
    (Trajectory, ["qpos", "qvel", "act", "values", "final"]),
]:
    jax.tree_util.register_dataclass(_kind, data_fields=_fields, meta_fields=[])


def _call(job: Any, like: list[Any], *arrays: Any) -> Any:
    """Call NumPy code, whose results have the shapes and types of `like`, after any axes that `vmap` adds.

    Doubles cross as pairs of words: a callback may run on a thread that does not share the caller's precision.
    """
    is_wide = [own.dtype == np.float64 for own in arrays]

    def on_host(*given: Any) -> Any:
        pairs = zip(map(np.ascontiguousarray, given), is_wide, strict=True)
        found = job(*(own.view(np.float64)[..., 0] if wide else own for own, wide in pairs))
        typed = [np.ascontiguousarray(own, shape.dtype) for own, shape in zip(found, like, strict=True)]
        return [own[..., None].view(np.uint32) if own.dtype == np.float64 else own for own in typed]

    wanted = [
        jax.ShapeDtypeStruct(*(((*own.shape, 2), np.uint32) if own.dtype == np.float64 else (own.shape, own.dtype)))
        for own in like
    ]
    words = [jax.lax.bitcast_convert_type(own, np.uint32) if own.dtype == np.float64 else own for own in arrays]
    is_traced = any(isinstance(own, jax.core.Tracer) for own in words)
    # Called directly, an error keeps its type.
    found = jax.pure_callback(on_host, wanted, *words, vmap_method="broadcast_all") if is_traced else on_host(*words)
    return [jax.lax.bitcast_convert_type(own, shape.dtype) for own, shape in zip(found, like, strict=True)]


def _rows_like(function: Function, controls: Any) -> Any:
    return jax.core.ShapedArray((*controls.shape[:-1], function.size + len(function.of)), controls.dtype)


# The change of the rows, which is linear in the last three arguments. Its transpose is the reverse sweep.
_tangent = Primitive("stiction_tangent")


def _push(*arrays: Any, function: Function) -> Any:
    return _call(lambda *given: [function.tangent(*given)], [_rows_like(function, arrays[2])], *arrays)[0]


def _pull(weights: Any, *arrays: Any, function: Function) -> list[Any]:
    start, memory, controls, params, *changes = arrays
    job = functools.partial(function.backward, by_params=ad.is_undefined_primal(changes[2]))
    found = _call(job, [start, controls, params], start, memory, controls, params, ad.instantiate_zeros(weights))
    return [None] * 4 + [
        own if ad.is_undefined_primal(change) else None for own, change in zip(found, changes, strict=True)
    ]


def _batched(arrays: Any, axes: Any, *, function: Function) -> tuple[Any, int]:
    size = next(own.shape[axis] for own, axis in zip(arrays, axes, strict=True) if axis is not None)
    moved = [
        jnp.broadcast_to(own, (size, *own.shape)) if axis is None else jnp.moveaxis(own, axis, 0)
        for own, axis in zip(arrays, axes, strict=True)
    ]
    return _tangent.bind(*moved, function=function), 0


_tangent.def_impl(_push)
_tangent.def_abstract_eval(lambda *arrays, function: _rows_like(function, arrays[2]))
mlir.register_lowering(_tangent, mlir.lower_fun(_push, multiple_results=False))
ad.primitive_transposes[_tangent] = _pull
batching.primitive_batchers[_tangent] = _batched


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _rollout(function: Function, start: Any, memory: Any, controls: Any, params: Any) -> Any:
    return tuple(_call(function.forward, [_rows_like(function, controls), memory], start, memory, controls, params))


def _rollout_jvp(function: Function, arrays: Any, changes: Any) -> Any:
    rows, memory = _rollout(function, *arrays)
    # A constant zero stays out of the transpose, which then takes the quicker sweep without parameters.
    given = [changes[0], changes[2], changes[3]]
    given = [
        jnp.zeros(own.shape, own.dtype) if isinstance(own, jax.custom_derivatives.SymbolicZero) else own
        for own in given
    ]
    return (rows, memory), (
        _tangent.bind(*arrays, *given, function=function),
        np.zeros(memory.shape, jax.dtypes.float0),
    )


_rollout.defjvp(_rollout_jvp, symbolic_zeros=True)


class Simulator(BaseSimulator[jax.Array]):
    """A copy of a scene, as differentiable functions of JAX arrays.

    >>> simulator = stiction.jax.Simulator(scene, params="friction", of="block.x")          # doctest: +SKIP
    >>> slide = lambda p: simulator.rollout(simulator.state(), params=p, steps=500).values[-1, 0]  # doctest: +SKIP
    >>> jax.grad(slide)(jnp.array([0.3]))                                                   # doctest: +SKIP

    `params`, `inputs` and `of` name what calls give and read. Arrays may have any leading axes, which run on all cores.
    The physics is in double precision on the CPU, whatever the type of the arrays. There are first derivatives only.
    """

    def _array(self, value: Any, like: Any = None) -> jax.Array:
        array = jnp.asarray(value)
        takes_type = like is not None and not isinstance(value, jax.Array) and jnp.issubdtype(array.dtype, jnp.floating)
        return array.astype(jnp.result_type(like, jnp.float32)) if takes_type else array

    def _broadcast(self, array: Any, shape: tuple[int, ...]) -> Any:
        return jnp.broadcast_to(array, shape)

    def _apply(self, parts: list[Any], memory: Any, controls: Any, params: Any) -> tuple[Any, Any]:
        dtype = jnp.result_type(jnp.float32, *parts, controls, params)
        start, controls, params = (own.astype(dtype) for own in (jnp.concatenate(parts, axis=-1), controls, params))
        rows, memory = _rollout(self._function, start, memory, controls, params)
        return rows, memory
