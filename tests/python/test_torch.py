"""The PyTorch interface."""

import pickle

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


def test_a_second_backward_pass_takes_the_run_again_to_the_same_bits():
    simulator = Simulator(ball(), params="friction", inputs="ball.fx")
    controls, params = leaves(torch.linspace(0, 3, 60).double().reshape(2, 30, 1), simulator.params())
    state = simulator.state()
    for row in controls.unbind(1):
        state = simulator.step(state, row, params)
    first, second = (torch.autograd.grad(state.qpos.sum(), [controls, params], retain_graph=True) for _ in range(2))
    assert all(torch.equal(*pair) and pair[0].any() for pair in zip(first, second, strict=True))


def test_the_memory_is_sized_by_the_scene_and_any_width_is_taken():
    simulator = pickle.loads(pickle.dumps(Simulator(ball())))
    start = simulator.state()
    wide = simulator.step(start.replace(memory=torch.nn.functional.pad(start.memory, (0, 1000))))
    assert len(start.memory) < 250 and len(wide.memory) == len(start.memory) + 1000
    assert torch.equal(wide.qvel, simulator.step(start).qvel)


def test_vmap_takes_and_gives_states():
    simulator, pushes = Simulator(block(), inputs="block.fx"), torch.tensor([[1.0], [2.0]]).double()
    states = torch.vmap(lambda push: simulator.step(simulator.state(), push))(pushes)
    assert torch.equal(torch.vmap(simulator.step)(states, pushes).qvel, simulator.step(states, pushes).qvel)
    assert torch.vmap(simulator.rollout)(states, pushes[:, None]).final.qpos.shape == (2, 7)


def test_an_overflow_reaches_the_grad_scaler():
    simulator, (pushes,) = Simulator(block(), inputs="block.fx"), leaves(torch.ones(3, 1))
    optimizer, scaler = torch.optim.SGD([pushes], 1e-3), torch.amp.GradScaler("cpu")
    scaler.scale((10 * simulator.rollout(simulator.state(torch.float32), pushes).qpos.half()).sum().float()).backward()
    scaler.step(optimizer), scaler.update()
    assert scaler.get_scale() == 2**15 and torch.equal(pushes, torch.ones(3, 1))
