"""Each example runs as a user would run it, and finds what it put in its own clips."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.clips import write_clip

EXAMPLES = Path(__file__).parents[1] / "examples"
#: A pattern for all that each example prints, with its spacing evened out.
OUTPUTS = {
    "check_archive": "good.mkv: 0 faults worn.mkv: 3 faults "
    "black 1.0 to 3.0 s frozen 4.0 to 6.0 s silent 5.0 to 7.0 s",
    "find_motion": r"2.0 to 4.2 s, see frame \d+ 9.0 to 12.2 s, see frame \d+",
    "logo_exposure": "ACME 3.0 s ZENITH 5.0 s ORBIT 0.0 s",
    "map_reduce": "#2060e0 50.0% #e0a020 30.0% #202020 20.0%",
    "news_ticker": "0.0 s Harbour bridge reopens after repairs, "
    "and ferries return to their winter timetable",
    "own_model": r"breakfast.mp4 0.0 to 3.0 s espresso breakfast.mp4 3.0 to 6.0 s \w+ cat "
    r"cat.mp4 0.0 to 3.0 s \w+ cat",
}
LIBRARIES = {"news_ticker": "rapidocr", "own_model": "timm"}


def run(name, *arguments):
    command = [sys.executable, EXAMPLES / f"{name}.py", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return " ".join(done.stdout.split())


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("[!_]*.py")))
def test_with_no_arguments(name):
    if name in LIBRARIES and not find_spec(LIBRARIES[name]):
        pytest.skip(f"needs {LIBRARIES[name]}")
    assert re.fullmatch(OUTPUTS[name], run(name))


def test_an_archive_of_ones_own(tmp_path):
    write_clip(tmp_path / "mute.mp4")
    (tmp_path / "broken.mp4").write_bytes(b"no video")
    assert re.fullmatch(
        "mute.mp4: 0 faults Not read: .*broken.mp4.*", run("check_archive", tmp_path)
    )
