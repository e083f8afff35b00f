"""The analyzer protocol, and the Dataset that it gives."""

import subprocess
import sys
import threading
import weakref
from functools import partial

import dask
import numpy as np
import pytest
import xarray as xr

import daskvid as dv
from daskvid.results import dataset
from tests.clips import checksum, sequential


def things(frame):
    count = frame.number % 3
    boxes = [[frame.number, i, 5, 6] for i in range(count)]
    if not count:
        return dv.Detections()
    return dv.Detections(box=boxes, score=range(count), label=["a", "été"][:count], age=[7] * count)


def stats(frame):
    return {
        "mean": frame.gray.mean(),
        "colour": frame.rgb.mean(axis=(0, 1)),
        "word": "x" * (frame.number % 2),
    }


def test_the_layout_of_a_result(clip):
    ds = dv.analyze(clip, checksum, stats, things, split="2kB").compute()
    assert ds.stats_colour.dims == ("frame", "stats_colour_dim_0")
    assert ds.things_box.dims == ("frame", "things", "box")
    assert ds.things.values.tolist() == [0, 1]
    assert ds.things_count[:4].values.tolist() == [0, 1, 2, 0]
    assert ds.things_label[:3].values.tolist() == [["", ""], ["a", ""], ["été", "a"]]
    np.testing.assert_array_equal(ds.things_score[:3], [[np.nan, np.nan], [0, np.nan], [1, 0]])
    assert ds.things_box.sel(frame=50, things=0, box="x") == 50
    assert ds.sel(time=slice(1, 2)).frame.values.tolist() == list(range(25, 51))
    assert ds.keyframe.values.tolist() == sequential(clip, lambda frame: frame.key_frame)
    assert ds.attrs == {
        "source": str(clip),
        "analyzers": "checksum, stats, things",
        "daskvid_version": dv.__version__,
    }
    xr.testing.assert_identical(
        ds, dv.analyze(clip, checksum, stats, things, split="file").compute()
    )


@pytest.mark.parametrize("format", ["zarr", "netcdf"])
def test_a_result_survives_storage(clip, tmp_path, format):
    ds = dv.analyze(clip, stats, things).compute()
    if format == "zarr":
        ds.to_zarr(tmp_path / "out", consolidated=False)
        opened = xr.open_zarr(tmp_path / "out", consolidated=False).load()
    else:
        ds.to_netcdf(tmp_path / "out")
        opened = xr.load_dataset(tmp_path / "out")
    xr.testing.assert_identical(opened, ds)


def test_large_padding_stays_lazy(clip, monkeypatch):
    eager = dv.analyze(clip, things).compute()
    monkeypatch.setattr(dataset, "MAX_PADDED_BYTES", 1000)
    monkeypatch.setattr(dataset, "_LAZY_CHUNK_BYTES", 500)
    lazy = dv.analyze(clip, things).compute()
    assert len(lazy.things_box.chunks[0]) > 1
    xr.testing.assert_identical(lazy.compute(), eager)


class RecentFrames(dv.Analyzer):
    batch_size = 4
    context = 2

    def __init__(self):
        self.setups, self.batches = [], []

    def setup(self):
        self.setups.append(threading.get_ident())
        self.thread = threading.get_ident()

    def process_batch(self, frames):
        assert self.thread == threading.get_ident()
        self.batches.append(len(frames))
        return [" ".join(str(earlier.number) for earlier in frame.earlier) for frame in frames]


@pytest.mark.parametrize("split", ["auto", "file", "1kB"])
def test_setup_batches_and_context(clip, split):
    analyzer = RecentFrames()
    ds = dv.analyze(clip, analyzer, checksum, every=2, start=0.4, split=split).compute()
    expected = ["", "10", *(f"{n - 4} {n - 2}" for n in range(14, 100, 2))]
    assert ds.recent_frames.values.tolist() == expected
    assert len(analyzer.setups) == len(set(analyzer.setups))
    assert (max(analyzer.batches), sum(analyzer.batches)) == (4, 45)


def test_analyzers_share_one_decode_and_frames_are_let_go(clip):
    alive, seen = weakref.WeakSet(), []

    def first(frame):
        alive.add(frame)
        seen.append(id(frame.gray))
        return len(alive)

    def second(frame):
        return id(frame.gray) == seen[-1]

    ds = dv.analyze(clip, first, second, split="file").compute()
    assert ds["second"].all()
    assert ds["first"].max() <= 2


def test_a_job_is_a_lazy_dask_collection(clip):
    calls = []

    def count(frame, by):
        calls.append(frame.number)
        return frame.number * by

    job, other = dv.analyze(clip, partial(count, by=2), split="3kB"), dv.analyze(clip, checksum)
    parts = job.to_delayed()
    assert not calls
    kept = job.persist()
    ds, sums = dask.compute(kept, other)
    assert sorted(calls) == list(range(100))
    assert (ds["count"] == 2 * ds.frame).all()
    assert sums.checksum.values.tolist() == sequential(clip)
    xr.testing.assert_identical(xr.concat(dask.compute(*parts), "frame"), ds)


def test_the_largest_splits_start_first(clip):
    seen = []
    dv.analyze(clip, lambda frame: seen.append(frame.number) or 0, split="1kB").compute(
        scheduler="sync"
    )
    assert seen == list(range(100))


def test_a_video_with_one_gop_is_still_shared_out(tmp_path):
    from tests.clips import write_clip

    path = write_clip(tmp_path / "a.mp4", gop=999, options={"sc_threshold": "0"})
    with dask.config.set(num_workers=4):
        sizes = [part.compute().sizes["frame"] for part in dv.analyze(path, checksum).to_delayed()]
    assert len(sizes) == 4
    assert max(sizes) - min(sizes) < 6


def time(frame):
    return 0


def face_count(frame):
    return 0


@pytest.mark.parametrize(
    ("analyzers", "cause"),
    [
        ((checksum, checksum), "Two analyzers would store 'checksum'"),
        ((face_count, dv.Faces()), "Two analyzers would store 'face_count'"),
        ((time,), "can't be called 'time'"),
        ((dv.Faces(name="a/b"),), "must be a Python identifier"),
        ((dv.Faces,), r"Pass Faces\(\)"),
        (("faces",), "not 'faces'"),
    ],
)
def test_bad_analyzers_are_refused_before_any_work(analyzers, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        dv.analyze("never-opened.mp4", *analyzers)


@pytest.mark.parametrize(
    ("function", "kind", "cause"),
    [
        (lambda frame: 1 / (frame.number - 42), ZeroDivisionError, "division by zero"),
        (lambda frame: {n: n for n in range(42)}[frame.number], KeyError, "42"),
        (lambda frame: 1 if frame.number < 42 else None, TypeError, "not NoneType"),
        (lambda frame: np.zeros(1 + frame.number // 42), ValueError, r"shape \(2,\), but was"),
        (lambda frame: {str(frame.number // 42): 0}, ValueError, "differ from earlier"),
    ],
)
def test_an_error_reaches_the_user_with_the_file_and_the_frame(clip, function, kind, cause):
    with pytest.raises(kind, match=rf"(?s){cause}.*in lambda, at frame 42 of .*clip.mp4"):
        dv.analyze(clip, function, split="file").compute()


def test_importing_loads_nothing_heavy_and_every_name_resolves():
    script = "import sys, daskvid; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"av", "cv2", "dask", "numba", "numpy", "xarray"} & set(loaded)
    assert all(getattr(dv, name).__name__ == name for name in dv.__all__)


@pytest.mark.parametrize("run", ["job.compute()", "dask.compute(job, job)"])
def test_ctrl_c_stops_the_threads(clip, run):
    script = f"""
import dask, daskvid, os, signal, threading, time
signal.signal(signal.SIGINT, signal.default_int_handler)
seen = []
def slow(frame):
    seen.append(frame.number)
    if frame.number == 3:
        os.kill(os.getpid(), signal.SIGINT)
    time.sleep(0.1)
    return 0
job = daskvid.analyze({str(clip)!r}, slow, split="file")
try:
    {run}
except KeyboardInterrupt:
    time.sleep(1)
    print(len(seen))
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 9
