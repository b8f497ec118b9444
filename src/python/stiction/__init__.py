"""A differentiable rigid-body simulator with exact Coulomb contact.

>>> scene = stiction.load("slide.xml")                                    # doctest: +SKIP
>>> scene["block.vx"] = 2.0                                               # doctest: +SKIP
>>> stiction.grad(scene, "block.x", "friction", time=1.0).derivatives     # doctest: +SKIP

`stiction.torch`, `stiction.jax` and `stiction.gymnasium` need their frameworks, and are imported on their own.
So is `stiction.testing`.
"""

from ._check import Check, CheckEntry, check
from ._core import InputError, RunError, __version__, set_threads
from ._derivatives import Gradient, Jacobians, Sensitivity, grad, jacobians, reverse
from ._diagnostics import Diagnostic, StictionWarning
from ._gains import Gains
from ._identify import Estimate, Fit, identify
from ._optimize import Plan, Task, optimize
from ._rollout import Rollout, rollout, step
from ._scene import Contact, Scene, State, from_xml, load

__all__ = [
    "Check",
    "CheckEntry",
    "Contact",
    "Diagnostic",
    "Estimate",
    "Fit",
    "Gains",
    "Gradient",
    "InputError",
    "Jacobians",
    "Plan",
    "Rollout",
    "RunError",
    "Scene",
    "Sensitivity",
    "State",
    "StictionWarning",
    "Task",
    "__version__",
    "check",
    "from_xml",
    "grad",
    "identify",
    "jacobians",
    "load",
    "optimize",
    "reverse",
    "rollout",
    "set_threads",
    "step",
]
