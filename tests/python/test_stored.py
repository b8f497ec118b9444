"""The pickles in `tests/data` stand for what users have stored, so they are never written anew.

They are synthetic: a block with a friction of 0.3 that slides from 2 m/s, at steps of 0.02 s, and a plan that pushes it
to 0.4 m.
"""

import lzma
import pickle

import numpy as np
import pytest
import torch
from scenes import ROOT, slid

import stiction


@pytest.fixture(params=[1, 2])
def stored(request):
    with lzma.open(ROOT / f"tests/data/format-{request.param}/objects.pickle.xz") as file:
        return pickle.load(file)


def test_a_state_goes_on_where_it_stopped(stored):
    assert stored["rollout"]["block.x"][-1] == pytest.approx(slid(0.1), rel=1e-3)
    run = stiction.rollout(stored["scene"], 5, state=stored["state"])
    assert run["block.x"][-1] == pytest.approx(slid(0.2), rel=1e-3)
    state, friction = stored["state"], torch.tensor([0.3], requires_grad=True)
    stored["simulator"].rollout(state, params=friction, steps=5).qpos[-1, 0].backward()
    assert friction.grad.item() == pytest.approx(stored["gradient"]["block.x", "friction"], rel=1e-4)


def test_a_task_is_solved_again_and_its_plan_gets_gains(stored):
    plan = stored["plan"]
    assert stiction.optimize(stored["task"], smoothing=0).cost == pytest.approx(plan.cost, rel=1e-2)
    for run in ({"controls": plan.controls}, {"gains": stored.get("gains") or plan.gains()}):
        assert stiction.rollout(plan.scene, plan.steps, **run)["block.x"][-1] == pytest.approx(0.4, abs=1e-3)


def test_results_are_whole(stored):
    assert stored["fit"]["friction"].value == pytest.approx(0.3, rel=1e-3) and stored["check"].passed
    assert np.allclose([own["friction"] for own in stored["fit"].draw(2)], 0.3, rtol=1e-2)
    for name in ("rollout", "fit", "plan"):
        assert "sliding block" in stored[name].to_html()
    for own in stored.values():
        assert repr(pickle.loads(pickle.dumps(own))) and len(getattr(own, "diagnostics", ())) < 5
