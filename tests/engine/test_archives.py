"""Many files at once, and Parquet output."""

import json
import shutil

import pandas as pd
import pytest
import xarray as xr

import daskvid as dv
from daskvid.engine import parquet
from tests.clips import checksum, sequential, write_clip
from tests.engine.test_analyzers import stats, things


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    root = tmp_path_factory.mktemp("archive") / "tapes [old]"
    (root / "2020").mkdir(parents=True)
    write_clip(root / "a.mp4", frames=90)
    write_clip(root / "2020" / "b.MKV", frames=20, size=(128, 64), format="matroska")
    write_clip(root / "2020" / "c.mp4", frames=1)
    for name in ("notes.txt", "._a.mp4"):
        (root / name).write_text("not a video")
    return root


def nodes(tree):
    return sorted(node.path for node in tree.leaves)


def test_folders_globs_and_lists(archive):
    tree = dv.analyze(archive, checksum).compute()
    assert nodes(tree) == ["/2020/b.MKV", "/2020/c.mp4", "/a.mp4"]
    for node in tree.leaves:
        xr.testing.assert_identical(node.to_dataset(), dv.analyze(node.source, checksum).compute())
    assert tree.file_frames_decoded.values.tolist() == [20, 1, 90]

    for source, expected in [
        (f"{archive}/**/*.mp4", ["/2020/c.mp4", "/a.mp4"]),
        (f"{archive}/*", ["/a.mp4"]),
        (f"{archive}/20??/[bx].*", ["/2020/b.MKV"]),
        ([archive / "a.mp4"], ["/a.mp4"]),
        ([archive / "2020", dv.open(archive / "a.mp4"), archive / "a.mp4"], nodes(tree)),
    ]:
        assert nodes(dv.analyze(source, checksum, frames=[0]).compute()) == expected
    for source, cause in [(f"{archive}/*.avi", "matches no video"), ([], "empty list")]:
        with pytest.raises((FileNotFoundError, ValueError), match=cause):
            dv.analyze(source)


def test_an_unreadable_file_is_reported_and_the_rest_go_on(archive, tmp_path):
    (tmp_path / "bad.mp4").write_text("hello")
    shutil.copy(archive / "a.mp4", tmp_path)
    job = dv.analyze([tmp_path / name for name in ("a.mp4", "bad.mp4", "gone.mp4")], checksum)
    with pytest.warns(dv.DamageWarning, match="2 of 3 files could not be read") as caught:
        tree = job.compute()
    assert len(caught) == 1
    assert tree["a.mp4"].checksum.values.tolist() == sequential(archive / "a.mp4")
    with pytest.warns(dv.DamageWarning):
        job.to_parquet(tmp_path / "out")
    files = pd.read_parquet(tmp_path / "out" / "files")
    assert files.status.tolist() == ["ok", "failed", "failed"]
    assert "bad.mp4 is a text file" in files.error[1]
    xr.testing.assert_identical(dv.read(tmp_path / "out"), tree)
    with pytest.raises(dv.VideoError, match="bad.mp4 is a text file"):
        dv.analyze(tmp_path, checksum, errors="raise").compute()


def top_row(frame):
    return frame.gray[0]


def sometimes_whole(frame):
    return frame.number if frame.number < 50 else 0.5


@pytest.mark.parametrize("frames_per_file", [1, 10**6])
@pytest.mark.parametrize("name", ["", "a.mp4"])
def test_read_gives_what_compute_does(archive, tmp_path, monkeypatch, name, frames_per_file):
    monkeypatch.setattr(parquet, "FRAMES_PER_FILE", frames_per_file)
    analyzers = (stats, things, top_row, sometimes_whole, dv.Faces())
    job = dv.analyze(archive / name, *analyzers, split="3kB", start=0.04)
    files = job.to_parquet(tmp_path / "out")
    xr.testing.assert_identical(dv.read(tmp_path / "out"), job.compute())

    assert {p.name for p in (tmp_path / "out").iterdir()} == {
        "_daskvid.json",
        "face",
        "files",
        "frames",
        "things",
    }
    assert (len(list((tmp_path / "out" / "frames").iterdir())) > 1) == (frames_per_file == 1)
    frames, found = (pd.read_parquet(tmp_path / "out" / table) for table in ("frames", "things"))
    assert len(frames) == files.frames_decoded.sum() == files.frames_expected.sum()
    assert len(found) == frames.things_count.sum()
    assert found.columns.tolist()[:8] == [
        "source",
        "frame",
        "time",
        "things",
        "x",
        "y",
        "width",
        "height",
    ]
    assert (found.x == found.frame).all()
    assert set(found.source) <= set(files.source)


def test_output_is_replaced_only_on_request_and_only_when_the_new_is_whole(clip, tmp_path):
    out = tmp_path / "out"
    lazy = dv.analyze(clip, things).to_parquet(out, compute=False)
    assert not out.exists()
    lazy.compute()
    (out / "notes").mkdir()
    (out / "notes" / "mine.txt").write_text("keep")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        dv.analyze(clip, checksum).to_parquet(out)
    with pytest.raises(ZeroDivisionError):
        dv.analyze(clip, lambda frame: 1 / (frame.number - 99)).to_parquet(out, overwrite=True)
    assert "things_count" in dv.read(out)

    dv.analyze(clip, checksum).to_parquet(out, overwrite=True)
    assert {path.name for path in out.iterdir()} == {"_daskvid.json", "files", "frames", "notes"}
    assert dv.read(out).checksum.values.tolist() == sequential(clip)


def test_unfinished_or_damaged_output_is_refused(clip, tmp_path):
    dv.analyze(clip, checksum).to_parquet(out := tmp_path / "out")
    (part,) = (out / "frames").iterdir()
    part.write_bytes(part.read_bytes()[:-9])
    with pytest.raises(ValueError, match="part-000000.parquet is damaged"):
        dv.read(out)
    part.unlink()
    with pytest.raises(FileNotFoundError, match="missing from the output"):
        dv.read(out)
    (out / "_daskvid.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(ValueError, match="from a later daskvid"):
        dv.read(out)
    (out / "_daskvid.json").unlink()
    with pytest.raises(FileNotFoundError, match="no finished output"):
        dv.read(out)
