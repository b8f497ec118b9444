"""Warnings, with their codes."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class StictionWarning(UserWarning):
    """A reason to doubt a result. The result's `warnings` has the same sentences."""

    #: What it is about, such as "poor_fit".
    code: str = ""


class Diagnostic(NamedTuple):
    """A warning, with a code that keeps its meaning in every later release."""

    code: str
    message: str


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosed:
    """A result that has warnings."""

    #: Each of `warnings`, with its code.
    diagnostics: tuple[Diagnostic, ...] = field(default=(), kw_only=True, repr=False)


def warn(found: Iterable[tuple[str, str]], depth: int = 0) -> dict[str, Any]:
    """Issue each warning once, from the caller of the public function, and return them as the fields of a result.

    `depth` counts the calls between that function and this one's caller.
    """
    unique = tuple(Diagnostic(*own) for own in dict.fromkeys(found))
    for own in unique:
        warning = StictionWarning(own.message)
        warning.code = own.code
        warnings.warn(warning, stacklevel=3 + depth)
    return {"warnings": tuple(own.message for own in unique), "diagnostics": unique}
