"""Recordings and controls, from files, dicts and data frames."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _core
from ._arrays import Floats
from ._core import InputError
from ._scene import Scene


def is_table(value: Any) -> bool:
    """Whether it has named columns, as a dict, a data frame or a structured array does."""
    names = getattr(getattr(value, "dtype", None), "names", None)
    return isinstance(value, Mapping) or hasattr(value, "columns") or bool(names)


def columns_of(table: Any) -> dict[str, Any]:
    """The columns by their headers. A frame's index counts as one if it has a name, or holds times."""
    if isinstance(table, Mapping):
        return {str(name): values for name, values in table.items()}
    found = {str(name): table[name] for name in (table.columns if hasattr(table, "columns") else table.dtype.names)}
    index: Any = getattr(table, "index", None)
    if hasattr(index, "dtype") and (index.name is not None or index.dtype.kind in "mM"):
        found.setdefault("time" if index.name is None else str(index.name), index)
    return found


def _cells(values: Any) -> Floats | list[str]:
    """Numbers, or else text for the reader of files to make sense of. A masked value is a missing one."""
    if np.ma.is_masked(values):
        cells = _cells(np.ma.getdata(values))
        if isinstance(cells, list):
            return ["" if is_missing else cell for cell, is_missing in zip(cells, values.mask, strict=True)]
        return np.where(values.mask, np.nan, cells)
    if getattr(getattr(values, "dtype", None), "tz", None) is not None:
        values = np.asarray(values, dtype="datetime64[ns]")
    array = np.asarray(values)
    if array.dtype.kind in "mM":
        seconds: Floats = (array - (array[:1] if array.dtype.kind == "M" else np.timedelta64(0))) / np.timedelta64(
            1, "s"
        )
        return seconds
    if array.dtype.kind in "bf":
        return array.astype(np.float64)
    # A whole number may be a clock in nanoseconds, which a float would round.
    return ["" if cell is None or str(cell) == "<NA>" else str(cell) for cell in array.tolist()]


def recordings(
    scene: Scene,
    data: Any,
    name: str,
    columns: Mapping[str, str] | None = None,
    rate: float | None = None,
    span: tuple[float | None, float | None] | None = None,
) -> list[_core.Recording]:
    """What a path to a file or folder holds, or a table that messages call `name`."""
    if span is not None and np.array(span, dtype=object).shape != (2,):
        raise InputError(f"the span is {span!r}; give the first and the last time in seconds, or None for either")
    ends = None if span is None else (-np.inf if span[0] is None else span[0], np.inf if span[1] is None else span[1])
    options = (list((columns or {}).items()), rate, ends)
    if isinstance(data, str | os.PathLike):
        return _core.Recording.load(scene._core, data, options)
    if not is_table(data):
        raise InputError(f"{name} is a {type(data).__name__}; give a path, a dict of arrays or a data frame")
    table = columns_of(data)
    shapes = {header: np.shape(values) for header, values in table.items()}
    if len(set(shapes.values())) > 1 or any(len(shape) != 1 for shape in shapes.values()):
        raise InputError(f"{name} needs columns of one length, but their shapes are {shapes}")
    cells = [(header, _cells(values)) for header, values in table.items()]
    return [_core.Recording.from_table(scene._core, name, cells, options)]
