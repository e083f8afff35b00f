import os
import shutil
import signal
import subprocess
import sys

import pytest
import xarray as xr

import daskvid as dv
from daskvid.engine import resume
from daskvid.engine.fingerprint import fingerprint
from tests.clips import checksum, write_clip
from tests.engine.test_analyzers import RecentFrames, stats, things

seen = []


def noted(frame):
    seen.append(frame.number)
    if frame.number == int(os.environ.get("FAIL_AT", -1)):
        raise RuntimeError("stop")
    return frame.number


@pytest.fixture(autouse=True)
def forget():
    seen.clear()


def test_a_job_resumes_under_another_split(clip, tmp_path, monkeypatch):
    analyzers, options = (noted, stats, things, RecentFrames()), {"every": 2, "start": 0.4}
    expected = dv.analyze(clip, *analyzers, **options).compute()
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="stop"):
        patch.setenv("FAIL_AT", "64")
        job = dv.analyze(clip, *analyzers, split="1kB", checkpoint=tmp_path, **options)
        job.compute(scheduler="sync")

    for split, redone in (("auto", list(range(60, 100, 2))), ("file", []), ("4kB", [])):
        seen.clear()
        ds = dv.analyze(clip, *analyzers, split=split, checkpoint=tmp_path, **options).compute()
        xr.testing.assert_identical(ds, expected)
        assert sorted(seen) == redone


def test_a_long_split_is_saved_as_it_goes(clip, tmp_path, monkeypatch):
    monkeypatch.setattr(resume, "SAVE_SECONDS", 0)
    monkeypatch.setenv("FAIL_AT", "5")
    with pytest.raises(RuntimeError):
        dv.analyze(clip, noted, split="file", checkpoint=tmp_path).compute()
    assert len(list(tmp_path.glob("*/*.range"))) == 5


def test_a_killed_client_redoes_only_what_was_unfinished(clip, tmp_path):
    script = f"""
import os, signal, sys, daskvid as dv
def tell(frame):
    print(frame.number, flush=True)
    if frame.number == int(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)
    return frame.gray.mean()
job = dv.analyze({str(clip)!r}, tell, split="1kB", checkpoint={str(tmp_path / "kept")!r})
job.to_parquet({str(tmp_path / "out")!r}, compute=False).compute(num_workers=1)
"""
    killed = subprocess.run([sys.executable, "-c", script, "50"], capture_output=True)
    assert killed.returncode == -signal.SIGKILL
    redone = subprocess.check_output([sys.executable, "-c", script, "-1"]).split()
    assert list(map(int, redone)) == list(range(48, 100))
    expected = dv.analyze(clip, stats).compute().stats_mean
    assert dv.read(tmp_path / "out").tell.values.tolist() == expected.values.tolist()


def test_a_broken_range_is_worked_out_again(clip, tmp_path):
    expected = dv.analyze(clip, noted, split="1kB", checkpoint=tmp_path).compute()
    broken = sorted(tmp_path.glob("*/*.range"))[1]
    broken.write_bytes(broken.read_bytes().replace(b"PAR1", b"PAR2"))
    seen.clear()
    xr.testing.assert_identical(dv.analyze(clip, noted, checkpoint=tmp_path).compute(), expected)
    assert sorted(seen) == list(range(12, 24))


def test_failed_files_are_tried_again(clip, tmp_path):
    (folder := tmp_path / "in").mkdir()
    shutil.copy(clip, folder / "a.mp4")
    (folder / "b.mp4").write_text("still uploading")
    with pytest.warns(dv.DamageWarning):
        dv.analyze(folder, noted, checkpoint=tmp_path / "kept").compute()
    write_clip(folder / "b.mp4", frames=7)
    seen.clear()
    tree = dv.analyze(folder, noted, checkpoint=tmp_path / "kept").compute()
    assert sorted(seen) == list(range(7))
    assert tree.file_frames_decoded.values.tolist() == [100, 7]


def test_stale_rows_are_refused(tmp_path):
    path, kept = write_clip(tmp_path / "a.mp4"), tmp_path / "kept"
    dv.analyze(path, dv.Faces(), checkpoint=kept).compute()
    for analyzers, options, cause in [
        ([dv.Faces()], {"every": 2}, "another selection"),
        ([dv.Faces(min_neighbors=4)], {}, "another analyzer 'face'"),
        ([dv.Faces(), checksum], {}, "another analyzer 'checksum'"),
    ]:
        with pytest.raises(ValueError, match=f"{cause}, so its rows are stale"):
            dv.analyze(path, *analyzers, checkpoint=kept, **options)
    write_clip(path, frames=61)
    with pytest.raises(ValueError, match="a.mp4 with another size"):
        dv.analyze(path, dv.Faces(), checkpoint=kept).compute()


HELPERS = """
import numpy as np
LIMITS = {"dark": np.array([1, 2])}
def scale(value, by=2):
    return value * by
class Model:
    def run(self, value):
        return value + 1
"""
MAIN = """
import functools, threading, daskvid as dv, helpers
from helpers import scale
from daskvid.engine.fingerprint import fingerprint
NAMES, lock, memo = {"a", "b", "c"}, threading.Lock(), {}
@functools.cache
def model():
    return helpers.Model()
def analyzer(frame):
    import late
    with lock:
        memo[frame] = 1
    return model().run(scale(frame.time)) > helpers.LIMITS["dark"][0] + len(NAMES) + late.GAIN
memo[id(memo)] = 1
print(fingerprint(analyzer), fingerprint(dv.Faces()))
"""


def test_a_fingerprint_sees_edits_and_nothing_else(tmp_path):
    def after(old, new):
        for name, text in (("helpers", HELPERS), ("main", MAIN), ("late", "GAIN = 5")):
            (tmp_path / f"{name}.py").write_text(text.replace(old, new))
        return subprocess.check_output([sys.executable, "-B", tmp_path / "main.py"], text=True)

    original = after("", "")
    assert original.split()[1] == fingerprint(dv.Faces())
    assert after("def analyzer", "# A comment.\ndef analyzer") == original
    edits = [
        ("* by", "/ by"),
        ("by=2", "by=3"),
        ("[1, 2]", "[1, 3]"),
        ("+ 1", "+ 2"),
        ("= 5", "= 6"),
    ]
    assert all(after(*edit) != original for edit in edits)
