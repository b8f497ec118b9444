"""An assertion for test suites."""

from __future__ import annotations

import warnings
from typing import Any

from ._arrays import Names
from ._check import Check, check
from ._diagnostics import StictionWarning
from ._scene import Scene

__all__ = ["assert_gradient"]


def assert_gradient(
    scene: Scene, of: Names, wrt: Names = (), steps: int | None = None, *, allow_kinks: bool = False, **options: Any
) -> Check:
    """Raise an `AssertionError` unless `stiction.check` passes with these arguments. It says what each failure is.

    With `allow_kinks`, a derivative at a kink or a jump is no failure.
    """
    __tracebackhide__ = True
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", StictionWarning)
        found = check(scene, of, wrt, steps, **options)
    if not (found.passed or allow_kinks and all(own.verdict in ("agrees", "kink", "jump") for own in found.entries)):
        raise AssertionError(
            "\n".join([f"The largest error of a derivative is {found.max_error:.1e}.", *found.warnings])
        )
    return found
