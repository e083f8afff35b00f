"""``daskvid analyze`` and ``daskvid demo``."""

import csv
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image

import daskvid as dv
from daskvid.results.spreadsheet import as_text

BRIGHTNESS = ("analyze", "clip.mp4", "-a", "probes:brightness")


def brightness(frame):
    return float(frame.gray.mean())


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_demo_finds_the_face_and_spares_users_files(run):
    Path("daskvid-demo.jpg").write_text("mine")
    assert "in 90 frames (100%)" in run("demo").stdout
    assert Path("daskvid-demo.jpg").read_text() == "mine"
    assert Image.open("daskvid-demo-2.jpg").width > 1000

    assert "face" in run("analyze", "daskvid-demo-2.mp4", "--every", "1s").stdout
    assert Image.open("daskvid-demo-2-daskvid.jpg").width > 1000


def test_every_format_holds_the_librarys_result(run):
    outputs = [f"-oout/a.{kind}" for kind in ("parquet", "csv", "zarr", "NC", "html", "png")]
    run(*BRIGHTNESS, "--every", "5 FPS", "--start", "0:01", "--split", "4 kb", *outputs)
    expected = dv.analyze("clip.mp4", brightness, every="5fps", start=1).compute()
    xr.testing.assert_identical(dv.read("out/a.parquet"), expected)
    xr.testing.assert_identical(xr.load_dataset("out/a.NC", engine="h5netcdf"), expected)
    xr.testing.assert_identical(xr.open_zarr("out/a.zarr", consolidated=False).load(), expected)
    table = pd.read_csv("out/a.csv")
    assert table["frame"].tolist() == list(range(25, 100, 5))
    np.testing.assert_allclose(table["brightness"], expected.brightness)
    assert Image.open("out/a.png").format == "PNG"
    assert len(list(Path("out").iterdir())) == len(outputs)


@pytest.mark.parametrize("name", ["a.csv", "a.zarr", "a.parquet"])
def test_an_output_is_replaced_only_on_request_and_only_by_a_whole_one(run, name):
    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    run(*BRIGHTNESS, "--frames", "1,2", "-o", name)
    before = contents()
    assert "--overwrite" in run(*BRIGHTNESS, "-o", name, status=2).stderr
    run("analyze", "clip.mp4", "-a", "probes:broken", "-o", name, "--overwrite", status=2)
    assert contents() == before
    run(*BRIGHTNESS, "-o", name, "--overwrite")
    assert contents() != before


def test_overwrite_spares_a_folder_that_is_not_a_store(run):
    Path("a.zarr").mkdir()
    Path("a.zarr/thesis.txt").write_text("mine")
    assert "not a Zarr store" in run(*BRIGHTNESS, "-o", "a.zarr", "--overwrite", status=2).stderr
    assert Path("a.zarr/thesis.txt").exists()


def test_analyzers_as_people_name_them(run):
    analyzers = ("-a", "Scenes, MOTION", "-a", "face(name='head', min_size=(30, 30))")
    own = ("-a", "./probes.py:brightness(gain=0)", "-a", "tests.clips:checksum")
    run("analyze", "clip.mp4", *analyzers, *own, "--frames", "0-3", "-o", "a.parquet")
    ds = dv.read("a.parquet")
    assert {"scene_cut", "motion_share", "head_count", "checksum"} <= set(ds)
    assert ds.brightness.values.tolist() == [0, 0, 0, 0]


def test_find_labels_each_target_and_keeps_to_the_region(run):
    from daskvid.cli.demo import demo_frames, write_demo_clip

    write_demo_clip(Path("demo.mp4"), seconds=0.1)
    Image.fromarray(next(demo_frames(1))[60:370, 50:360]).save("logo.png")
    run("analyze", "demo.mp4", "--find", "acme=logo.png", "-o", "all.csv")
    run("analyze", "demo.mp4", "--find", "logo.png", "--region", "600,0,254,480", "-o", "part.csv")
    assert [row["match_label_0"] for row in read_csv("all.csv")] == ["acme"] * 3
    assert [row["match_count"] for row in read_csv("part.csv")] == ["0"] * 3


def test_an_archive_goes_on_past_a_bad_file_and_says_so(run):
    Path("tapes/old").mkdir(parents=True)
    shutil.copy("clip.mp4", "tapes/a.mp4")
    shutil.copy("clip.mp4", "tapes/old/b.mp4")
    Path("tapes/c.mp4").write_text("not a video")
    outputs = ("-oa.csv", "-oa.nc", "-oa.zarr")
    result = run("analyze", "tapes", "-a", "probes:sign", "--every", "1s", *outputs, status=1)
    assert "3 files (2 ok, 1 failed): 8 frames" in result.stdout
    assert result.stderr.startswith("Warning: 1 of 3 files could not be read")
    assert [Path(row["source"]).name for row in read_csv("a.csv")] == ["a.mp4"] * 4 + ["b.mp4"] * 4
    assert xr.load_datatree("a.nc", engine="h5netcdf")["old/b.mp4"].sizes["frame"] == 4


def test_workers_run_a_function_from_a_file_that_they_lack(run, cluster):
    address = cluster.scheduler_address
    run("analyze", "clip.mp4", "-a", "probes:process", "--scheduler", address, "-o", "a.csv")
    processes = {int(row["process"]) for row in read_csv("a.csv")}
    assert processes
    assert os.getpid() not in processes


def test_a_checkpoint_serves_the_same_command_again(run):
    Path("once.py").write_text("import random\ndef noise(frame): return random.random()")
    for name in ("first.csv", "second.csv"):
        run("analyze", "clip.mp4", "-a", "once:noise", "--checkpoint", "saved", "-o", name)
    assert read_csv("first.csv") == read_csv("second.csv")


def test_labels_stay_text_in_a_spreadsheet_and_a_terminal(run):
    result = run("analyze", "clip.mp4", "-a", "probes:sign", "--frames", "0:5", "-o", "a.csv")
    labels = [row["sign_label_0"] for row in read_csv("a.csv")]
    assert labels == ["'=1+1", "<img src=x onerror=alert(1)>", "'007", "\x1b[2Jwiped", "caf\xe9"]
    assert read_csv("a.csv")[0]["sign_box_0_width"] == "40"
    assert "\\x1b[2Jwiped" in result.stdout


@pytest.mark.parametrize(
    "text",
    ["+1", "-A1", "@SUM(A1)", " =A1", "\tx", "1/2", "1E5", "12:30 pm", "Mar 1", "TRUE", "'a"],
)
def test_what_a_spreadsheet_would_convert_is_marked(text):
    assert as_text(text) == f"'{text}"


@pytest.mark.parametrize("text", ["", "acme", "/tapes/1.mp4", "24 hours", "May", "a=b", "東京"])
def test_other_text_is_left_alone(text):
    assert as_text(text) == text
