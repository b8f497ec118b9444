"""The PyTorch interface."""

import pytest
import torch
from scenes import G, ball, block, cart

import stiction
from stiction.torch import Simulator


def leaves(*tensors):
    return [own.clone().requires_grad_() for own in tensors]


def test_gradcheck_through_a_bounce():
    simulator = Simulator(ball(), params="friction,restitution,ball.mass", inputs="ball.fx", of="kinetic_energy")
    start = simulator.state()

    def run(qpos, qvel, controls, params):
        out = simulator.rollout(start.replace(qpos=qpos, qvel=qvel), controls, params)
        assert out.qvel[-1, 2] > 0.4
        return out.qpos[::7], out.qvel[::7], out.values[-1]

    given = leaves(start.qpos, start.qvel, torch.linspace(-1, 1, 15).double()[:, None], simulator.params())
    assert torch.autograd.gradcheck(run, given, check_forward_ad=True)


def test_gradcheck_through_sliding_by_chained_steps():
    simulator = Simulator(block(), params="friction", inputs="block.fx,block.fy")
    start = simulator.step(simulator.state())

    def run(speed, controls, params):
        state = start.replace(qvel=torch.cat([speed, start.qvel[2:]]))
        for row in controls:
            state = simulator.step(state, row, params)
        return state.qpos[:2], state.qvel[:2]

    assert torch.autograd.gradcheck(run, leaves(start.qvel[:2], torch.ones(4, 2).double(), simulator.params()))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
def test_chained_steps_equal_a_rollout(dtype):
    simulator = Simulator(ball(), params="friction", inputs="ball.fx")
    controls, params = leaves(torch.linspace(0, 3, 150, dtype=dtype)[:, None], torch.tensor([0.1], dtype=dtype))
    whole, state = simulator.rollout(simulator.state(dtype), controls, params).final, simulator.state(dtype)
    for row in controls:
        state = simulator.step(state, row, params)
    assert state.qpos.dtype == dtype and torch.equal(state.qpos, whole.qpos) and torch.equal(state.memory, whole.memory)
    gradients = [torch.autograd.grad(end.qpos[0] + end.qpos[4], [controls, params]) for end in (state, whole)]
    torch.testing.assert_close(*gradients)


def test_batches_and_vmap_give_the_closed_form():
    simulator = Simulator(block(), params="friction")
    (friction,) = leaves(torch.tensor([[0.3], [0.4], [0.5]]).double())

    def distance(params):
        return simulator.rollout(simulator.state(), params=params, steps=400).qpos[..., -1, 0]

    distance(friction).sum().backward()
    torch.testing.assert_close(friction.grad, -2 / (friction.detach() ** 2 * G), rtol=5e-3, atol=0)
    assert torch.equal(torch.vmap(torch.func.grad(distance))(friction), friction.grad)


def test_bad_arguments_are_named():
    simulator = Simulator(cart())
    with pytest.raises(stiction.InputError, match=r"controls has the shape \(4, 2\)"):
        simulator.rollout(simulator.state(), torch.zeros(4, 2))
    with pytest.raises(stiction.InputError, match="not a parameter"):
        Simulator(cart(), params="rail.q")
    cramped = Simulator(block(), max_contacts=1)
    with pytest.raises(stiction.RunError, match="max_contacts"):
        cramped.step(cramped.state())
