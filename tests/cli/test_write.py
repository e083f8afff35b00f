from pathlib import Path

import numpy as np
import pytest

import daskvid as dv


def test_transform_with_a_filter_and_a_cut(run, clip):
    arguments = ("clip.mp4", "out.mkv", "--codec", "FFV1", "-f", "probes:invert", "--stop", "1s")
    assert "out.mkv, 25 frames" in run("transform", *arguments).output
    assert np.array_equal(dv.open("out.mkv")[3].rgb, 255 - dv.open(clip)[3].rgb)
    assert "--overwrite" in run("transform", *arguments, status=2).output
    assert "skipped 1" in run("transform", *arguments, "--skip-existing").output


def test_redact_and_annotate_take_a_detector_or_a_result(run):
    run("analyze", "clip.mp4", "-a", "probes:sign", "-o", "signs.parquet")
    run("transform", "clip.mp4", "a.mp4", "--redact", "--detector", "signs.parquet", "--crf", 1)
    assert dv.open("a.mp4")[50].gray[24:46, 12:44].std() < 1
    run("transform", "clip.mp4", "b.mp4", "--annotate", "probes:sign", "--audio", "none")
    assert len(dv.open("b.mp4")) == 100


@pytest.mark.parametrize(
    "text",
    [
        "start,stop,label\n0.2,1,007\n2,0:03,b\n",
        "\ufeffStart; Stop; Label\r\n2E-01; 1; 007 \r\n\r\n2; 0:03; b\r\n;;\r\n",
    ],
)
def test_clips_from_a_table(run, text):
    Path("events.csv").write_text(text, newline="")
    run("transform", "clip.mp4", "clips/{label}.mp4", "--intervals", "events.csv")
    assert [len(dv.open(f"clips/{name}.mp4")) for name in ("007", "b")] == [20, 25]


def test_extract(run):
    assert "2 pictures" in run("extract", "clip.mp4", "{frame:03}.jpg", "--frames", "5,9").output
    Path("wanted.csv").write_text("source,frame\nclip.mp4,7\ngone.mp4,1\n")
    assert "gone.mp4" in run("extract", "wanted.csv", "{stem}-{frame}.png", status=1).output
    names = sorted(path.name for path in Path().glob("*.*g"))
    assert names == ["005.jpg", "009.jpg", "clip-7.png"]


def test_a_bad_frame_number_in_a_table_is_named(run):
    Path("wanted.csv").write_text("source,frame\nclip.mp4,7\nclip.mp4,n/a\n")
    output = run("extract", "wanted.csv", "{frame}.png", status=2).output
    assert "wanted.csv has 'n/a' for a frame number, in row 3" in output
