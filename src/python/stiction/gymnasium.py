"""A Gymnasium environment around any scene. Importing this registers it as `stiction/Scene-v0`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

try:
    import gymnasium
except ImportError as error:
    raise ImportError("stiction.gymnasium needs Gymnasium; pip install 'stiction[gymnasium]'") from error

from ._arrays import Floats, Names, Path, check_shape, count, floats
from ._core import InputError
from ._scene import Scene, load

__all__ = ["SceneEnv"]


class SceneEnv(gymnasium.Env[Floats, Floats]):
    """A scene as an environment. `env.scene` is the one that is being stepped.

    Args:
        scene: A scene, whose state each episode starts from, or the path of one.
        observe: The quantities that are observed; by default the whole state.
        inputs: The controls and applied forces that an action sets; by default every actuator's control.
        action_range: The lowest and highest action. The default is each actuator's range, or no limit.
        frame_skip: The steps of the scene for each action.
        reward: `reward(scene, action)`, after the steps. The default is zero.
        terminate: `terminate(scene)` says whether the episode has ended.
        randomize: `randomize(scene, rng)` changes the scene at each reset.

    For a time limit, pass `max_episode_steps` to `gymnasium.make`.
    """

    def __init__(
        self,
        scene: Scene | Path,
        *,
        observe: Names | None = None,
        inputs: Names | None = None,
        action_range: tuple[ArrayLike, ArrayLike] | None = None,
        frame_skip: int = 1,
        reward: Callable[[Scene, Floats], float] | None = None,
        terminate: Callable[[Scene], bool] | None = None,
        randomize: Callable[[Scene, np.random.Generator], None] | None = None,
        render_mode: None = None,
    ) -> None:
        if render_mode is not None or count(frame_skip, "frame_skip") == 0:
            raise InputError("frame_skip must be 1 or more, and there is no render_mode; a rollout has a page")
        self._start = scene.copy() if isinstance(scene, Scene) else load(scene)
        self.scene = self._start.copy()
        self._observed = self.scene.state_names if observe is None else self.scene._names(observe)
        self._inputs = self.scene.control_names if inputs is None else self.scene._names(inputs)
        self._frame_skip, self._reward, self._terminate, self._randomize = frame_skip, reward, terminate, randomize
        self.scene.get(self._inputs + self._observed)
        own = np.array([self.scene._core.range(name) for name in self._inputs]).reshape(-1, 2).T
        low, high = (
            np.full(len(self._inputs), end, np.float64) for end in (own if action_range is None else action_range)
        )
        self.action_space = gymnasium.spaces.Box(low, high, dtype=np.float64)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (len(self._observed),), np.float64)
        self._limits = low, high

    @property
    def dt(self) -> float:
        """The time that an action lasts (s)."""
        return self._frame_skip * self.scene.timestep

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Floats, dict[str, Any]]:
        """Go back to the start, and randomize it."""
        super().reset(seed=seed)
        self.scene = self._start.copy()
        if self._randomize is not None:
            self._randomize(self.scene, self.np_random)
        return self.scene.get(self._observed), {"time": self.scene.time}

    def step(self, action: Floats) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        """Apply an action, clipped to its range, for `frame_skip` steps."""
        action = floats(action, "the action")
        check_shape(action.shape, "the action", (len(self._inputs),), batch=False)
        action = np.clip(action, *self._limits)
        self.scene._core.set(self._inputs, action.tolist())
        self.scene.step(steps=self._frame_skip)
        reward = 0.0 if self._reward is None else float(self._reward(self.scene, action))
        has_ended = self._terminate is not None and bool(self._terminate(self.scene))
        return self.scene.get(self._observed), reward, has_ended, False, {"time": self.scene.time}


gymnasium.register("stiction/Scene-v0", entry_point="stiction.gymnasium:SceneEnv")
