import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("kind", "cases"), [("video", 240), ("sidecar", 36), ("checkpoint", 40), ("cascade", 60)]
)
def test_mutated_input_is_read_or_refused(kind, cases):
    command = [sys.executable, "-m", "tests.fuzz.fuzz", kind, "0", str(cases)]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-100:] + run.stderr
    assert len(run.stdout.splitlines()) == cases
