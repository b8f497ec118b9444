"""Sensors, contacts and the codes of warnings."""

import pickle

import jax
import numpy as np
import pytest
from scenes import ROOT, G, block, instrumented, slid

import stiction
import stiction.jax
import stiction.torch


def test_sensors_are_outputs_in_pytorch_and_jax():
    jax.config.update("jax_enable_x64", True)
    options = {"params": "friction,block.mass", "of": "imu.0,skin.0"}
    by_torch, by_jax = (own.Simulator(instrumented(), **options) for own in (stiction.torch, stiction.jax))
    params = by_torch.params().requires_grad_()
    values = by_torch.rollout(by_torch.state(), params=params, steps=5).values[-1]
    values.sum().backward()
    slopes = jax.grad(lambda own: by_jax.rollout(by_jax.state(), params=own, steps=5).values[-1].sum())(by_jax.params())
    assert values.tolist() == pytest.approx([-0.3 * G, G], rel=1e-5)
    assert params.grad.tolist() == pytest.approx([-G, G], rel=1e-5)
    assert slopes.tolist() == pytest.approx([-G, G], rel=1e-5)


def test_contacts_have_their_forces():
    own = block()
    own.step(steps=5)
    contacts = own.contacts()
    assert sum(each.force for each in contacts) == pytest.approx([-0.3 * G, 0, G], rel=1e-5, abs=1e-6)
    assert len(contacts) == 4 and not any(each.sticks for each in contacts)
    own.step(steps=500)
    assert all(each.sticks for each in own.contacts())


def test_warnings_have_codes():
    with pytest.warns(stiction.StictionWarning) as issued:
        run = stiction.rollout(block(), 1, set={"block.z": [0.02, 0.01]})
        fit = stiction.identify(block(), {"block.x": 1000 * slid(np.arange(70) / 100)}, "friction", rate=100)
    assert run.diagnostics == (("start_moved", run.warnings[0]),) and run.warnings[0].startswith("member 1")
    assert fit.diagnostics[0].code == "poor_fit" and tuple(own.message for own in fit.diagnostics) == fit.warnings
    assert [own.message.code for own in issued[:2]] == ["start_moved", "poor_fit"]


def test_a_table_can_have_frames_a_sign_and_a_span():
    frames = np.arange(70)
    table = {"n": frames, "X": np.where(frames < 10, 7, -slid(frames / 100))}
    options = {"columns": {"n": "frame", "X": "-block.x"}, "rate": 100, "span": (0.1, None)}
    assert stiction.identify(block(), table, "friction=0.5", **options)["friction"].value == pytest.approx(
        0.3, rel=1e-3
    )


def test_a_pickle_of_the_second_format_still_opens():
    stored = pickle.loads((ROOT / "tests/data/format-2/scene.pickle").read_bytes())
    assert stored.get("imu.0,skin.0,static_friction") == pytest.approx([-0.3 * G, G, 0.5], rel=1e-5)
