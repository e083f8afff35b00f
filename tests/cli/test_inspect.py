"""``daskvid info`` and ``daskvid check``."""

import json
import shutil
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest

from tests import clips
from tests.clips import write_clip


def spans(verdict, fault):
    return [(f["start"], f["stop"]) for f in verdict["faults"] if f["fault"] == fault]


def test_info_lists_streams_gops_and_splits(run):
    facts = json.loads(run("info", "clip.mp4", "--json", "--split", "8 KB").stdout)
    assert [(s["type"], s["codec"]) for s in facts["streams"]] == [
        ("video", "h264"),
        ("audio", "aac"),
    ]
    assert (facts["video"]["frames"], facts["video"]["duration"]) == (100, 4)
    with av.open("clip.mp4") as container:
        assert len(facts["gops"]) == sum(frame.key_frame for frame in container.decode(video=0))
    assert len(facts["splits"]) > 1
    assert [n for split in facts["splits"] for n in range(*split["frames"])] == list(range(100))

    text = run("info", "clip.mp4", "--split", "file").stdout
    for fact in ("h264 96x64", "48000 Hz, stereo", "1 split", "frames 0-99"):
        assert fact in text


def test_info_of_sound_alone(run):
    write_clip("sound.m4a", None, audio="aac")
    assert "only audio" in run("info", "sound.m4a").stdout
    assert json.loads(run("info", "sound.m4a", "--json").stdout)["video"] is None


def test_a_good_file_passes(run):
    assert run("check", "clip.mp4").stdout.startswith("ok")


def test_black_and_frozen_spans_count_from_their_least_duration(run, faulty_clip):
    run("check", faulty_clip)
    (verdict,) = json.loads(
        run("check", faulty_clip, "--min-duration=.5s", "--json", status=1).stdout
    )
    assert spans(verdict, "black") == [(1, 2)]
    assert spans(verdict, "frozen") == [(1.04, 2), (3, 4)]
    text = run("check", faulty_clip, "--min-duration=1", "--ignore", "Frozen", status=1).stdout
    assert "black  0:00:01.000 to 0:00:02.000  frames 25-49" in text
    assert "frozen" not in text.replace(str(faulty_clip), "")


def test_silence(run, monkeypatch):
    monkeypatch.setattr(clips, "tone", lambda samples, rate: np.zeros((2, samples), np.float32))
    write_clip("mute.mov", audio="pcm_s16le")
    (verdict,) = json.loads(run("check", "mute.mov", "--json", status=1).stdout)
    assert spans(verdict, "silent") == [(0, pytest.approx(2.4))]
    run("check", "mute.mov", "--ignore", "silent")


def test_an_unreadable_file_is_a_finding(run):
    assert "probes.py is a text file" in run("check", "probes.py", "-o", "a.html", status=1).stdout
    assert "is a text file" in Path("a.html").read_text("utf-8")


def test_an_archive_gets_a_verdict_for_each_file(run):
    Path("tapes").mkdir()
    shutil.copy("clip.mp4", "tapes/good.mp4")
    Path("tapes/empty.mp4").touch()
    whole = write_clip(Path("whole.mp4"), container_options={"movflags": "faststart"}).read_bytes()
    Path("tapes/cut.mp4").write_bytes(whole[: len(whole) * 2 // 3])
    result = run("check", "tapes", "-o", "faults.csv", status=1)
    assert "1 of 3 files passed" in result.stdout
    assert result.stderr == ""
    table = pd.read_csv("faults.csv", keep_default_na=False)
    assert {(Path(r.source).name, r.status, r.fault) for r in table.itertuples()} == {
        ("cut.mp4", "faulty", "damaged"),
        ("empty.mp4", "unreadable", ""),
        ("good.mp4", "ok", ""),
    }
