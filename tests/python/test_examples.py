"""Runs each Python example, which checks its own result."""

import runpy

import pytest
from scenes import ROOT

SHORTENED = {"train_hopper": ["--iterations=3", "--episodes=1"]}


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/python/*.py")), ids=lambda path: path.stem)
def test_example(path, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [path.name, *SHORTENED.get(path.stem, [])])
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out
