"""Follows the README and the tutorials, as a reader would in a fresh clone."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from scenes import ROOT

COMMAND = Path(os.environ.get("STICTION", ROOT / "target/release/stiction")).resolve()
TUTORIALS = ["README.md", "docs/getting-started.md", "docs/sign-off.md", "docs/optimization.md", "docs/python.md"]
# These build or install what the tests already run on, or need data that is not in the repository.
NOT_RUN = ("cargo install", "pip install", "bash tests/run", "../shared")


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.mark.filterwarnings("ignore::stiction.StictionWarning")
@pytest.mark.parametrize("page", TUTORIALS)
def test_every_command_runs(page, tmp_path, monkeypatch):
    text = (ROOT / page).read_text()
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(
        "PATH", os.pathsep.join([str(COMMAND.parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    )
    for name, contents in re.findall(r"Save this as `(.+?)`.*?^```\w+\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        Path(name).write_text(contents)

    lines = [line for block in blocks(text, "sh") for line in block.replace("\\\n", "").splitlines()]
    lines += [line[2:] for block in blocks(text, "console") for line in block.splitlines() if line.startswith("$ ")]
    lines = [line for line in lines if not any(word in line for word in NOT_RUN)]
    for line in lines:
        done = subprocess.run(line.replace("cargo run --release --", "stiction"), shell=True, capture_output=True)
        assert done.returncode == 0, f"{line}\n{done.stderr.decode()}"
    names = {}
    for block in blocks(text, "python"):
        exec(block, names)
    assert lines or names


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda path: path.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
