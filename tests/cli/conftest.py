import shutil
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from daskvid.cli import main
from tests.clips import picture, write_clip

PROBES = """
import os, time
from pathlib import Path
import daskvid as dv

def brightness(frame, gain=1):
    return gain * float(frame.gray.mean())

def process(frame):
    return os.getpid()

def sign(frame):
    words = ["=1+1", "<img src=x onerror=alert(1)>", "007", "\\x1b[2Jwiped", "caf\\xe9"]
    return dv.Detections(box=[[8, 20, 40, 30]], score=[0.5], label=[words[frame.number % 5]])

def broken(frame):
    return 1 / (frame.number - 7)

def stuck(frame, flag):
    Path(flag).touch()
    while not Path(f"{flag}.over").exists():
        time.sleep(0.05)
    return 0

def invert(frame):
    return 255 - frame.rgb
"""


@pytest.fixture
def run(tmp_path, monkeypatch, clip):
    """Run a command in a folder that holds clip.mp4 and probes.py, and check its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    shutil.copy(clip, "clip.mp4")
    (tmp_path / "probes.py").write_text(PROBES)

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture(scope="session")
def faulty_clip(tmp_path_factory):
    """Black from 1 s to 2 s, and frozen from 3 s to 4 s."""
    images = [picture(number) for number in range(125)]
    images[25:50] = [np.zeros_like(images[0])] * 25
    images[75:100] = [images[74]] * 25
    path = tmp_path_factory.mktemp("faulty") / "faulty.mp4"
    return write_clip(path, images=images, options={"qp": "0"})
