"""A scene, and its state."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._arrays import Floats, Names, Path, check_shape, count, floats
from ._core import InputError
from ._diagnostics import Diagnostic, warn
from ._diagnostics import StictionWarning as StictionWarning  # Pickles of format 1 name it here.

Array = TypeVar("Array")


@dataclass(frozen=True, eq=False)
class Contact:
    """A point at which two geoms touch. Vectors are in the world frame."""

    geoms: tuple[str, str]
    #: The gap, which is negative in an overlap (m).
    distance: float
    #: From the first geom to the second.
    normal: Floats
    point: Floats
    #: On the second geom, in the last solve (N). Zero before any step.
    force: Floats
    #: Whether it carried that force without slipping.
    sticks: bool


@dataclass(frozen=True, eq=False)
class State(Generic[Array]):
    """All that changes during a run but the inputs. Its arrays may have leading batch axes.

    `qpos`, `qvel` and `act` are laid out as in MuJoCo. `memory` is opaque: the time, the mocap bodies and the last
    contact forces, in padded 32-bit words. Pass it on as it is, and chained runs have the bits of one long run. Zeros
    mean no memory, and a state with a number changed by over 1e-4 is taken as a new start.
    """

    qpos: Array
    qvel: Array
    act: Array
    memory: Array

    def replace(self, **arrays: Any) -> State[Array]:
        """A copy with some arrays changed, as in `state.replace(qvel=v)`."""
        return State(**{**vars(self), **arrays})


@dataclass(frozen=True)
class Source:
    """Where a scene came from, so that it can be written again with fitted values."""

    path: str | None
    text: str | None
    options: tuple[bool, bool, list[str]]


def _vector(index: int, name: str, doc: str) -> Any:
    def get(scene: Scene) -> Floats:
        values = scene._core.vector(index)
        # It is a copy, so a write to it would be lost without a word.
        values.flags.writeable = False
        return values

    def put(scene: Scene, values: ArrayLike) -> None:
        array = floats(values, name)
        check_shape(array.shape, name, scene._core.vector(index).shape, batch=False)
        scene._core.set_vector(index, array)

    return property(get, put, doc=f"{doc} The array is a read-only copy; assign a whole one to change it.")


class Scene:
    """A model with its parameters and its state. Get one from `load` or `from_xml`.

    Quantities are read and set by name, as in `scene["friction"] = 0.3`. `step` changes the scene; every other call
    works on a copy.
    """

    if not TYPE_CHECKING:  # mypy takes the properties below for attributes that need a slot.
        __slots__ = ("_core", "_source")

    qpos: Floats = _vector(0, "qpos", "The positions.")
    qvel: Floats = _vector(1, "qvel", "The velocities.")
    act: Floats = _vector(2, "act", "The activations.")
    ctrl: Floats = _vector(3, "ctrl", "The controls, which hold until they are set again.")

    def __init__(self, core: _core.Scene, source: Source | None = None) -> None:
        if not isinstance(core, _core.Scene):
            raise TypeError("a Scene comes from stiction.load(path) or stiction.from_xml(text)")
        self._core, self._source = core, source

    def __reduce__(self) -> tuple[Any, ...]:
        return Scene, (self._core, self._source)

    def __repr__(self) -> str:
        source = f" {self._source.path!r}" if self._source and self._source.path else ""
        return f"<stiction.Scene{source}: nq={self.nq} nv={self.nv} nu={self.nu}, at {self.time:g} s>"

    def copy(self) -> Scene:
        """A scene that can be changed on its own."""
        return Scene(self._core.copy(), self._source)

    __copy__ = copy

    def __getitem__(self, name: str) -> float:
        return float(self._core.get([name])[0])

    def __setitem__(self, name: str, value: float) -> None:
        self.set({name: value})

    def get(self, names: Names) -> Floats:
        """The values of quantities, given as a list or as one string with commas."""
        return self._core.get(self._names(names))

    def set(self, values: Mapping[str, float]) -> None:
        """Set quantities together. Quaternions are normalised last, and if a value is refused nothing changes."""
        values = self._each(values)
        numbers = [floats(value, f"`{name}`") for name, value in values.items()]
        for name, number in zip(values, numbers, strict=True):
            check_shape(number.shape, f"`{name}`", (), batch=False)
        warn(("scene", own) for own in self._core.set(list(values), [float(number) for number in numbers]))

    def set_keyframe(self, key: str | int) -> None:
        """Move to a keyframe, by its name or index."""
        self._core.set_keyframe(str(key))

    def unit(self, name: str) -> str:
        """A quantity's SI unit; empty for a pure number."""
        return self._core.unit(name)

    def step(self, ctrl: ArrayLike | None = None, steps: int = 1) -> None:
        """Advance the scene in place, after setting the controls if they are given."""
        if ctrl is not None and not self._core.try_ctrl(ctrl):
            self.ctrl = floats(ctrl, "ctrl")
        if self._core.step(1 if steps == 1 else count(steps, "steps")):
            warn([("unconverged_step", "The solve did not converge in a step; try a shorter timestep.")])

    @property
    def state(self) -> State[Any]:
        """The state, which can be kept and assigned again."""
        return State(self._core.vector(0), self._core.vector(1), self._core.vector(2), self._core.memory())

    @state.setter
    def state(self, state: State[Any]) -> None:
        numbers, memory = self._flat(state)
        check_shape(numbers.shape, "the state", numbers.shape[-1:], batch=False)
        self._core.set_state(numbers, memory)

    @property
    def nq(self) -> int:
        """The number of positions."""
        return self._core.sizes()[0]

    @property
    def nv(self) -> int:
        """The number of velocities."""
        return self._core.sizes()[1]

    @property
    def na(self) -> int:
        """The number of activations."""
        return self._core.sizes()[2]

    @property
    def nu(self) -> int:
        """The number of controls."""
        return self._core.sizes()[3]

    @property
    def time(self) -> float:
        """The scene's clock (s)."""
        return self._core.time()

    @property
    def timestep(self) -> float:
        """The length of a step (s)."""
        return self._core.timestep()

    @timestep.setter
    def timestep(self, seconds: float) -> None:
        self["timestep"] = seconds

    @property
    def smoothing(self) -> float:
        """About how high a resting body floats (m), which gives a stuck one a gradient. Zero is the exact physics."""
        return self._core.smoothing()

    @smoothing.setter
    def smoothing(self, metres: float) -> None:
        self._core.set_smoothing(metres)

    @property
    def gradient_smoothing(self) -> float:
        """The same for derivatives alone (m): the motion stays exact, and every gradient is as if it were smoothed."""
        return self._core.gradient_smoothing()

    @gradient_smoothing.setter
    def gradient_smoothing(self, metres: float) -> None:
        self._core.set_gradient_smoothing(metres)

    @property
    def state_names(self) -> list[str]:
        """The quantities that make up the state: positions, velocities and activations."""
        return self._core.state_names()

    @property
    def control_names(self) -> list[str]:
        """The name of each actuator's control."""
        return [name for name, _ in self._core.controls()]

    @property
    def ctrl_range(self) -> Floats:
        """The lowest and highest value of each control, as rows; infinite where there is no limit."""
        return np.array([limits for _, limits in self._core.controls()]).reshape(-1, 2)

    @property
    def warnings(self) -> list[str]:
        """What was ignored or mended in loading it."""
        return self._core.warnings()

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """Each of `warnings`, with its code."""
        return [Diagnostic("scene", own) for own in self.warnings]

    def contacts(self) -> list[Contact]:
        """The points at which geoms touch, overlap or carry a force."""
        return [
            Contact((first, second), distance, np.array(normal), np.array(point), np.array(force), sticks)
            for (first, second), distance, (normal, point, force), sticks in self._core.contacts()
        ]

    def _names(self, names: Names) -> list[str]:
        if isinstance(names, str):
            return self._core.split(names)
        given = list(names) if isinstance(names, Iterable) else [names]
        if not all(isinstance(name, str) for name in given):
            raise InputError(f"expected names of quantities, such as 'block.x,block.vx', but got {names!r}")
        return [match for name in given for match in self._matches(name)]

    def _matches(self, name: str) -> list[str]:
        if not isinstance(name, str):
            raise InputError(f"expected the name of a quantity, such as 'friction', but got {name!r}")
        return self._core.matches(name) if "*" in name else [name]

    def _each(self, values: Mapping[str, Array]) -> dict[str, Array]:
        """The same values, with one entry for each match of a pattern."""
        return {match: value for name, value in values.items() for match in self._matches(name)}

    def _flat(self, state: State[Any]) -> tuple[Floats, Any]:
        """A state's numbers and its memory, both with a batch axis or both without."""
        if not isinstance(state, State):
            raise InputError(f"expected a stiction.State, such as scene.state, but got {type(state).__name__}")
        memory = np.ascontiguousarray(state.memory)
        if memory.dtype != np.int32:
            raise InputError(f"the state's memory holds {memory.dtype}; pass it on as it was returned, in int32")
        parts = {name: floats(getattr(state, name), name) for name in ("qpos", "qvel", "act")}
        widths = [*self._core.sizes()[:3], memory.shape[-1]]
        arrays: list[Any] = [*parts.values(), memory]
        named = zip([*parts, "memory"], arrays, widths, strict=True)
        sizes = {check_shape(array.shape, name, (width,)) for name, array, width in named}
        lead = tuple(size for size in sizes if size is not None)
        if len(lead) > 1:
            raise InputError(f"the state's arrays have batches of {sorted(lead)} members; give them all the same")
        arrays = [np.broadcast_to(array, (*lead, array.shape[-1])) for array in arrays]
        return np.concatenate(arrays[:3], axis=-1), np.ascontiguousarray(arrays[3])

    def _split(self, numbers: Any, memory: Any) -> State[Any]:
        nq, nv, na, _ = self._core.sizes()
        return State(numbers[..., :nq], numbers[..., nq : nq + nv], numbers[..., nq + nv : nq + nv + na], memory)


def _options(floating: bool, floor: bool, package_path: Path | Sequence[Path]) -> tuple[bool, bool, list[str]]:
    folders = [package_path] if isinstance(package_path, str | os.PathLike) else package_path
    return bool(floating), bool(floor), [os.path.abspath(folder) for folder in folders]


def load(
    path: Path,
    *,
    key: str | int | None = None,
    floating: bool = False,
    floor: bool = False,
    package_path: Path | Sequence[Path] = (),
) -> Scene:
    """Read an MJCF or URDF file, and move to the keyframe `key`.

    For a URDF, `floating` frees the root, `floor` adds a plane, and `package_path` is where to find its meshes.
    """
    if isinstance(path, str) and path.lstrip().startswith("<"):
        raise InputError("this is XML, not a path; use stiction.from_xml(text)")
    options = _options(floating, floor, package_path)
    scene = Scene(_core.Scene.load(path, options), Source(os.path.abspath(path), None, options))
    if key is not None:
        scene.set_keyframe(key)
    warn(scene.diagnostics)
    return scene


def from_xml(
    text: str,
    *,
    key: str | int | None = None,
    floating: bool = False,
    floor: bool = False,
    package_path: Path | Sequence[Path] = (),
) -> Scene:
    """Read MJCF or URDF from a string, with the options of `load`."""
    options = _options(floating, floor, package_path)
    scene = Scene(_core.Scene.from_xml(text, options), Source(None, text, options))
    if key is not None:
        scene.set_keyframe(key)
    warn(scene.diagnostics)
    return scene
