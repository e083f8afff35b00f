"""Run the code in the manual, page by page, and follow its links."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

import daskvid as dv
from daskvid.cli import main
from daskvid.cli.demo import demo_frames
from tests.clips import write_clip

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
#: Code with these needs a GPU, a download or Hadoop. It is compiled here, and not run.
ELSEWHERE = ('device="cuda"', '"yunet"', "Redact()", "YarnCluster")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The files that the manual speaks of."""
    folder = tmp_path_factory.mktemp("manual")
    (folder / "tapes/1998").mkdir(parents=True)
    images = [image[::2, :852:2].copy() for image in demo_frames(75)]
    talk = write_clip(folder / "talk.mp4", images=images, audio="aac")
    for name in ("tapes/1998/wedding.mp4", "match.mkv", "master.mov", "tape.mxf"):
        shutil.copy(talk, folder / name)
    for number, name in ((0, "acme.png"), (40, "zenith.jpg")):
        dv.extract(talk, folder / name, frames=number).compute()
    return folder


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_code_runs(page, files, tmp_path):
    for block in blocks(page, "python"):
        compile(block, page.name, "exec")
    runnable = [b for b in blocks(page, "python") if not any(word in b for word in ELSEWHERE)]
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    script = "\n".join(runnable)
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    for words in (shlex.split(line, comments=True) for line in lines if line[:8] == "daskvid "):
        command, rest = main, words[1:]
        while isinstance(command, click.Group):
            command, rest = command.commands[rest[0]], rest[1:]
        assert command.make_context("daskvid", rest)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert os.path.lexists(path), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text()
    assert [name for name in dv.__all__ if f"`{name}`" not in reference] == []
