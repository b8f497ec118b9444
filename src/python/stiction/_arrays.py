"""Turns what users pass into checked arrays and counts."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._core import InputError

Floats: TypeAlias = NDArray[np.float64]
Words: TypeAlias = NDArray[np.int32]
Names: TypeAlias = str | Iterable[str]
Path: TypeAlias = str | os.PathLike[str]


def unmasked(value: Any, what: str) -> Any:
    """Refuse masked values, which a conversion to an array would use as if they were not."""
    if isinstance(value, list | tuple):
        for part in value:
            unmasked(part, what)
    elif np.ma.is_masked(value):
        raise InputError(f"{what} holds masked values; fill them in first, as with `filled`")
    return value


def floats(value: Any, what: str) -> Floats:
    """Real, finite numbers, in C order."""
    unmasked(value, what)
    try:
        array = np.asarray(value)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"it holds {array.dtype}")
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be real numbers in an array of even shape; {error}") from None
    array = np.asarray(array, dtype=np.float64, order="C")
    if not np.isfinite(array).all():
        raise InputError(f"{what} holds {array[~np.isfinite(array)].flat[0]}; give finite numbers")
    return array


def check_shape(shape: tuple[int, ...], what: str, wanted: tuple[int, ...], batch: bool = True) -> int | None:
    """The length of the leading batch axis, or None if there is none."""
    if shape == wanted:
        return None
    if batch and len(shape) == len(wanted) + 1 and shape[1:] == wanted:
        return shape[0]
    batched = f", or ({', '.join(['batch', *map(str, wanted)])})" if batch else ""
    raise InputError(f"{what} has the shape {shape}; expected {wanted}{batched}")


def count(value: Any, what: str) -> int:
    """A whole number that is not negative."""
    try:
        whole = operator.index(value)
    except TypeError:
        whole = -1
    if not 0 <= whole < 2**63:
        raise InputError(f"{what} is {value!r}; give a whole number, zero or more")
    return whole


def padded(memories: Sequence[Words], width: int = 0) -> Words:
    """Memories as the rows of one array, which is at least this wide."""
    rows = np.zeros((len(memories), max([width, *map(len, memories)])), np.int32)
    for row, memory in zip(rows, memories, strict=True):
        row[: len(memory)] = memory
    return rows
