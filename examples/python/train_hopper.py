"""Trains Gymnasium's hopper by short-horizon actor-critic (Xu and others, 2022), with randomised parameters.

The actor descends the true gradient of a short run's reward, to which a critic adds the value of its end. The policy is
then scored as `Hopper-v5` scores it: here, and in MuJoCo if that is installed. The whole run takes a few minutes.
"""

import argparse
import copy
import importlib.util
import time
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import torch

import stiction
from stiction.gymnasium import SceneEnv
from stiction.torch import Simulator

MODEL = Path(gymnasium.__file__).parent / "envs/mujoco/assets/hopper.xml"
RANDOMISED = ["foot_geom.friction", "torso.mass_scale", "actuator:0.gear", "actuator:1.gear", "actuator:2.gear"]
# An action lasts 8 ms, as in Gymnasium. Training takes that as one step, and holds each action for two.
PERIOD, HELD = 0.008, 2
MEMBERS, HORIZON, EPISODE = 64, 32, 500
DISCOUNT, TRACE = 0.99, 0.95


def network(outputs: int) -> torch.nn.Module:
    hidden = [[torch.nn.Linear(size, 64), torch.nn.ELU(), torch.nn.LayerNorm(64)] for size in (11, 64)]
    return torch.nn.Sequential(*hidden[0], *hidden[1], torch.nn.Linear(64, outputs))


def observe(qpos: torch.Tensor, qvel: torch.Tensor) -> torch.Tensor:
    """Gymnasium's observation, scaled to about one."""
    height = qpos[..., 1:2] - 1.25
    return torch.cat([5 * height, 5 * qpos[..., 2:3], 2 * qpos[..., 3:], 0.4 * qvel.clamp(-10, 10)], dim=-1)


def shaped_reward(qpos: torch.Tensor, qvel: torch.Tensor, action: torch.Tensor) -> torch.Tensor:
    """Gymnasium ends an episode at a lean of 0.2 rad, which has no gradient. So leaning and sinking are charged."""
    sunk = (1.15 - qpos[..., 1]).clamp(min=0)
    return qvel[..., 0].clamp(max=3.5) + 3 - 100 * qpos[..., 2] ** 2 - 30 * sunk**2 - 0.1 * action.square().sum(-1)


class Trainer:
    def __init__(self) -> None:
        scene = stiction.load(MODEL)
        scene.timestep = PERIOD
        self.simulator = Simulator(scene, params=RANDOMISED)
        self.actor, self.critic = network(3), network(1)
        self.actor[-1].weight.data *= 0.1
        self.slow_critic = copy.deepcopy(self.critic).requires_grad_(False)
        self.optimizers = [torch.optim.Adam(own.parameters(), betas=(0.7, 0.95)) for own in (self.actor, self.critic)]
        self.state, self.params, self.age = *self.fresh(), torch.randint(EPISODE, (MEMBERS,))

    def fresh(self) -> tuple[stiction.State, torch.Tensor]:
        start, params = self.simulator.state(torch.float32), self.simulator.params().float()
        qpos, qvel = (own + 0.02 * (2 * torch.rand(MEMBERS, 6) - 1) for own in (start.qpos, start.qvel))
        qpos[:, 3:5] = -qpos[:, 3:5].abs()
        state = stiction.State(
            qpos, qvel, start.act.expand(MEMBERS, 0), torch.zeros_like(start.memory).expand(MEMBERS, -1)
        )
        return state, params * (0.8 + 0.4 * torch.rand(MEMBERS, len(params)))

    def restart(self, chosen: torch.Tensor) -> None:
        state, params = self.fresh()
        pairs = zip(vars(state).values(), vars(self.state).values(), strict=True)
        self.state = stiction.State(*(torch.where(chosen[:, None], new, old) for new, old in pairs))
        self.params, self.age = torch.where(chosen[:, None], params, self.params), self.age * ~chosen

    def train_actor(self) -> list[torch.Tensor]:
        """One short run and one step of the actor. Returns the observations, rewards, next values and restarts."""
        self.state = stiction.State(*(own.detach() for own in vars(self.state).values()))
        total, weight, rows = torch.zeros(()), torch.ones(MEMBERS), []
        for step in range(HORIZON):
            seen = observe(self.state.qpos, self.state.qvel)
            action = torch.tanh(self.actor(seen) + 0.25 * torch.randn(MEMBERS, 3))
            self.state = self.simulator.rollout(self.state, action[:, None].expand(-1, HELD, -1), self.params).final
            qpos, qvel, self.age = self.state.qpos, self.state.qvel, self.age + 1
            has_fallen = (qpos[:, 1] < 0.7) | (qpos[:, 2].abs() > 0.5)
            reward, value = (
                shaped_reward(qpos, qvel, action),
                self.slow_critic(observe(qpos, qvel))[:, 0] * 100 * ~has_fallen,
            )
            is_over = has_fallen | (self.age >= EPISODE)
            total = total + (weight * (reward + DISCOUNT * value * (is_over | (step == HORIZON - 1)))).sum()
            weight = torch.where(is_over, 1.0, DISCOUNT * weight)
            rows.append([seen.detach(), reward.detach(), value.detach(), is_over])
            if is_over.any():
                self.restart(is_over)
        self.descend(0, self.actor, -total / (MEMBERS * HORIZON))
        return [torch.stack(column) for column in zip(*rows, strict=True)]

    def train_critic(
        self, seen: torch.Tensor, reward: torch.Tensor, value: torch.Tensor, is_over: torch.Tensor
    ) -> None:
        """Fits the returns of TD(λ). The critic gives hundreds."""
        targets, later = torch.zeros_like(reward), value[-1]
        for step in reversed(range(HORIZON)):
            ahead = torch.where(is_over[step], value[step], torch.lerp(value[step], later, TRACE))
            targets[step] = later = reward[step] + DISCOUNT * ahead
        seen, targets = seen.flatten(0, 1), targets.flatten() / 100
        for _ in range(4):
            for rows in torch.randperm(len(seen)).chunk(4):
                self.descend(1, self.critic, (self.critic(seen[rows])[:, 0] - targets[rows]).square().mean())
        for slow, own in zip(self.slow_critic.parameters(), self.critic.parameters(), strict=True):
            slow.lerp_(own.detach(), 0.5)

    def descend(self, index: int, model: torch.nn.Module, loss: torch.Tensor) -> None:
        self.optimizers[index].zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        self.optimizers[index].step()

    def train(self, iterations: int) -> None:
        for iteration in range(iterations):
            for optimizer in self.optimizers:
                optimizer.param_groups[0]["lr"] = 2e-3 * (1 - iteration / iterations)
            run = self.train_actor()
            self.train_critic(*run)
            if iteration % 100 == 0:
                print(f"iteration {iteration}: mean shaped reward {run[1].mean():.2f}", flush=True)


def hopper_here() -> gymnasium.Env:
    """`Hopper-v5` in this simulator, at the file's own timestep."""

    def is_unhealthy(scene: stiction.Scene) -> bool:
        return scene["rootz.q"] < 0.7 or abs(scene["rooty.q"]) > 0.2

    def reward(scene: stiction.Scene, action: np.ndarray) -> float:
        return scene["rootx.qd"] + (not is_unhealthy(scene)) - 1e-3 * action @ action

    def shake(scene: stiction.Scene, random: np.random.Generator) -> None:
        scene.qpos, scene.qvel = (own + random.uniform(-5e-3, 5e-3, 6) for own in (scene.qpos, scene.qvel))

    env = SceneEnv(MODEL, frame_skip=4, reward=reward, terminate=is_unhealthy, randomize=shake)
    return gymnasium.wrappers.TimeLimit(env, 1000)


def returns(env: gymnasium.Env, actor: torch.nn.Module, episodes: int) -> np.ndarray:
    totals = np.zeros(episodes)
    for episode in range(episodes):
        seen, is_over = env.reset(seed=episode)[0], False
        while not is_over:
            action = torch.tanh(actor(observe(*torch.tensor(seen).float().split(6)))).detach().numpy()
            for _ in range(HELD):
                if not is_over:
                    seen, reward, has_ended, has_timed_out, _ = env.step(action)
                    totals[episode], is_over = totals[episode] + reward, has_ended or has_timed_out
    return totals


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=400)
    parser.add_argument("--episodes", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", stiction.StictionWarning)
    torch.manual_seed(options.seed)
    # The networks are small, and the cores are better spent on the physics.
    torch.set_num_threads(1)
    began, trainer = time.perf_counter(), Trainer()
    trainer.train(options.iterations)
    print(f"Trained in {time.perf_counter() - began:.0f} s.")
    envs = {"here": hopper_here()}
    if importlib.util.find_spec("mujoco"):
        envs["in MuJoCo"] = gymnasium.make("Hopper-v5", exclude_current_positions_from_observation=False)
    for place, env in envs.items():
        found = returns(env, trainer.actor, options.episodes)
        assert np.isfinite(found).all()
        print(f"The return {place} is {found.mean():.0f} on average, from {found.min():.0f} to {found.max():.0f}.")
