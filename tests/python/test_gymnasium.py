"""The Gymnasium environment."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scenes import block, cart

from stiction.gymnasium import SceneEnv


@pytest.mark.filterwarnings("ignore:.*Box")
def test_it_passes_the_checker():
    def randomize(scene, rng):
        scene["rail.q"] = rng.normal()

    check_env(gymnasium.make("stiction/Scene-v0", scene=cart(), randomize=randomize).unwrapped)
    check_env(SceneEnv(block(), inputs="block.fx", action_range=(-1, 1)), skip_render_check=True)


def test_an_episode_follows_newtons_law():
    env = SceneEnv(cart(), frame_skip=50, reward=lambda own, _: own["rail.qd"], terminate=lambda own: own.time > 0.15)
    env.reset(seed=0)
    # The action is clipped to the motor's 5 N.
    first, second = env.step(np.array([9.0])), env.step(np.array([9.0]))
    assert second[0] == pytest.approx([0.1, 1.0]) and (first[1], first[2], second[2]) == (
        pytest.approx(0.5),
        False,
        True,
    )
    assert env.reset()[0].tolist() == [0, 0]
