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

from ._arrays import unmasked
from ._differentiable import BaseSimulator, Function, Trajectory
from ._scene import State

__all__ = ["Simulator", "State", "Trajectory"]

for _kind, _fields in [
    (State, ["qpos", "qvel", "act", "memory"]),
    (Trajectory, ["qpos", "qvel", "act", "values", "final"]),
]:
    jax.tree_util.register_dataclass(_kind, data_fields=_fields, meta_fields=[])


# A call of NumPy code, whose arrays all have the same leading axes. `jax.pure_callback` would put each argument on a
# device first, which is slow, and on one core can wait for ever for the thread that is calling it.
_host = Primitive("stiction_call")
_host.multiple_results = True


def _on_host(*words: Any, job: Any, are_wide: tuple[bool, ...], like: Any, is_lenient: bool = True) -> list[Any]:
    """Doubles cross as pairs of words: a callback may run on a thread that does not share the caller's precision."""
    pairs = zip(map(np.asarray, words), are_wide, strict=True)
    arrays = [np.ascontiguousarray(own).view(np.float64)[..., 0] if wide else own for own, wide in pairs]
    typed = [
        np.ascontiguousarray(own, kind.dtype)
        for own, kind in zip(job(*arrays, is_lenient=is_lenient), like, strict=True)
    ]
    return [own[..., None].view(np.uint32) if own.dtype == np.float64 else own for own in typed]


def _as_words(kind: Any) -> Any:
    return jax.core.ShapedArray((*kind.shape, 2), np.uint32) if kind.dtype == np.float64 else kind


def _lower(ctx: Any, *operands: Any, **about: Any) -> Any:
    call = functools.partial(_on_host, **about)
    return mlir.emit_python_callback(
        ctx, call, None, list(operands), ctx.avals_in, ctx.avals_out, has_side_effect=False
    )[0]


def _with_axis(arrays: Any, axes: Any) -> list[Any]:
    """The arrays, each with the axis of a `vmap` in front."""
    size = next(own.shape[axis] for own, axis in zip(arrays, axes, strict=True) if axis is not None)
    return [
        jnp.broadcast_to(own, (size, *own.shape)) if axis is None else jnp.moveaxis(own, axis, 0)
        for own, axis in zip(arrays, axes, strict=True)
    ]


def _batched_call(arrays: Any, axes: Any, *, like: Any, **about: Any) -> tuple[Any, list[int]]:
    moved = _with_axis(arrays, axes)
    like = tuple(jax.core.ShapedArray((len(moved[0]), *own.shape), own.dtype) for own in like)
    return _host.bind(*moved, like=like, **about), [0] * len(like)


_host.def_impl(lambda *words, **about: [jnp.asarray(own) for own in _on_host(*words, **about)])
_host.def_abstract_eval(lambda *_, like, **__: [_as_words(own) for own in like])
mlir.register_lowering(_host, _lower)
batching.primitive_batchers[_host] = _batched_call


def _call(job: Any, like: list[Any], *arrays: Any) -> Any:
    """Call a method of `Function`, whose results have the shapes and types of `like`.

    Under a transformation nothing may be raised, so a member that fails gives NaN. Called directly, it raises.
    """
    kinds = tuple(jax.core.ShapedArray(own.shape, own.dtype) for own in like)
    about: Any = {"job": job, "are_wide": tuple(own.dtype == np.float64 for own in arrays), "like": kinds}
    words = [jax.lax.bitcast_convert_type(own, np.uint32) if own.dtype == np.float64 else own for own in arrays]
    is_traced = any(isinstance(own, jax.core.Tracer) for own in words)
    found = _host.bind(*words, **about) if is_traced else _on_host(*words, **about, is_lenient=False)
    return [jax.lax.bitcast_convert_type(own, kind.dtype) for own, kind in zip(found, kinds, strict=True)]


def _rows_like(function: Function, controls: Any) -> Any:
    return jax.core.ShapedArray((*controls.shape[:-1], function.size + len(function.of)), controls.dtype)


# The change of the rows, which is linear in the last three arguments. Its transpose is the reverse sweep.
_tangent = Primitive("stiction_tangent")


def _push(*arrays: Any, function: Function) -> Any:
    return _call(lambda *given, **how: [function.tangent(*given, **how)], [_rows_like(function, arrays[2])], *arrays)[0]


def _pull(weights: Any, *arrays: Any, function: Function) -> list[Any]:
    start, memory, controls, params, *changes = arrays
    job = functools.partial(function.backward, by_params=ad.is_undefined_primal(changes[2]))
    found = _call(job, [start, controls, params], start, memory, controls, params, ad.instantiate_zeros(weights))
    return [None] * 4 + [
        own if ad.is_undefined_primal(change) else None for own, change in zip(found, changes, strict=True)
    ]


def _batched(arrays: Any, axes: Any, *, function: Function) -> tuple[Any, int]:
    return _tangent.bind(*_with_axis(arrays, axes), function=function), 0


_tangent.def_impl(_push)
_tangent.def_abstract_eval(lambda *arrays, function: _rows_like(function, arrays[2]))
mlir.register_lowering(_tangent, mlir.lower_fun(_push, multiple_results=False))
ad.primitive_transposes[_tangent] = _pull
batching.primitive_batchers[_tangent] = _batched


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _rollout(function: Function, keeps: bool, start: Any, memory: Any, controls: Any, params: Any) -> Any:
    like = [
        _rows_like(function, controls),
        jax.core.ShapedArray((*memory.shape[:-1], function.words(memory)), np.int32),
    ]
    return tuple(_call(functools.partial(function.forward, keeps=keeps), like, start, memory, controls, params))


def _rollout_jvp(function: Function, _: bool, arrays: Any, changes: Any) -> Any:
    rows, memory = _rollout(function, True, *arrays)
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
    Under `jit`, `vmap` or `scan`, a member that fails gives NaN and a warning, and the others are kept.
    """

    def _array(self, value: Any, like: Any = None) -> jax.Array:
        array = jnp.asarray(unmasked(value, "an argument"))
        takes_type = like is not None and not isinstance(value, jax.Array) and jnp.issubdtype(array.dtype, jnp.floating)
        return array.astype(jnp.result_type(like, jnp.float32)) if takes_type else array

    def _broadcast(self, array: Any, shape: tuple[int, ...]) -> Any:
        return jnp.broadcast_to(array, shape)

    def _apply(self, is_step: bool, *arrays: Any) -> tuple[Any, ...]:
        *parts, memory, controls, params = arrays
        dtype = jnp.result_type(jnp.float32, *parts, controls, params)
        start, controls, params = (own.astype(dtype) for own in (jnp.concatenate(parts, axis=-1), controls, params))
        rows, memory = _rollout(
            self._function, False, start, memory, controls[..., None, :] if is_step else controls, params
        )
        qpos, qvel, act, values = self._function.split(rows[..., 0, :] if is_step else rows)
        return (qpos, qvel, act, memory) if is_step else (qpos, qvel, act, memory, values)
