"""Jobs on real workers, some of which die."""

import os
import signal
import time

import dask
import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster, wait

import daskvid as dv
from daskvid.engine.placement import assign
from tests.clips import checksum, remux
from tests.engine.test_analyzers import RecentFrames, stats, things


def test_results_equal_those_without_a_client(clip, client):
    job = dv.analyze(clip, checksum, stats, things, RecentFrames(), dv.Faces(), split="2kB")
    expected = job.compute(scheduler="sync")
    xr.testing.assert_identical(job.compute(progress=True), expected)
    xr.testing.assert_identical(client.compute(job).result(), expected)
    xr.testing.assert_identical(job.persist().compute(), expected)
    video = dv.open(clip)
    for array in (video.to_xarray(), video.audio()):
        xr.testing.assert_identical(array.compute(), array.compute(scheduler="sync"))


def test_one_file_uses_every_worker(clip, client):
    def worker(frame):
        time.sleep(0.02)
        return os.getpid()

    _, counts = np.unique(dv.analyze(clip, worker).compute().worker, return_counts=True)
    assert len(counts) == 2
    assert counts.min() >= 30


class Model(dv.Analyzer):
    """Tells how often it has reached this process."""

    arrivals = 0

    def __init__(self):
        self.weights = np.zeros(1000)

    def __setstate__(self, state):
        Model.arrivals += 1
        vars(self).update(state)

    def __copy__(self):
        return self

    def process(self, frame):
        time.sleep(0.005)
        return {"arrivals": Model.arrivals, "sidecar": id(frame._sidecar), "pid": os.getpid()}


def test_the_sidecar_and_the_model_reach_a_worker_once(clip, client):
    ds = dv.analyze(clip, Model(), split="1kB").compute()
    assert ds.model_arrivals.max() == 1
    assert len(np.unique(ds.model_sidecar)) == len(np.unique(ds.model_pid)) == 2


def test_scatter_puts_the_sidecar_on_every_worker(clip, client):
    video = dv.open(clip).scatter()
    dv.analyze(video, checksum).compute()
    assert [len(hosts) for key, hosts in client.who_has().items() if "sidecar" in str(key)] == [2]


def test_errors_and_warnings_reach_the_client(clip, client, tmp_path):
    with pytest.raises(ZeroDivisionError, match="at frame 42 of .*clip.mp4"):
        dv.analyze(clip, lambda frame: 1 / (frame.number - 42)).compute()

    def spoil(number, packet):
        packet.update(bytes(packet.size) if number == 30 else bytes(packet))
        return packet

    with pytest.warns(dv.DamageWarning) as caught:
        dv.analyze(remux(clip, tmp_path / "bad.mp4", change=spoil), checksum).compute()
    assert len(caught) == 1


class Needs(dv.Analyzer):
    def __init__(self, **resources):
        self.resources = resources

    def process(self, frame):
        from distributed import get_worker

        return get_worker().state.available_resources["GPU"]


def test_resources_are_held_or_refused(clip, client, tmp_path):
    job = dv.analyze(clip, Needs(GPU=0.25))
    job.to_parquet(tmp_path / "out")
    for ds in (job.compute(), dv.read(tmp_path / "out"), dask.compute(*job.to_delayed())[0]):
        assert (ds.needs == 0.75).all()
    with pytest.raises(RuntimeError, match="needs the resources TPU=1, which no worker has"):
        dv.analyze(clip, Needs(TPU=1)).compute()


def test_a_cancelled_job_stops_running(clip, client, tmp_path):
    log = tmp_path / "log"

    def slow(frame):
        with log.open("a") as file:
            file.write(".")
        time.sleep(0.1)
        return 0

    future = client.compute(dv.analyze(clip, slow, split="file"))
    while not log.exists():
        time.sleep(0.01)
    future.cancel()
    wait(client.map(time.sleep, [0.3, 0.31, 0.32]))
    client.run(lambda dask_worker: dask_worker.executor.submit(int).result())
    assert len(log.read_text()) < 50


@pytest.mark.parametrize("victims", [1, 2])
def test_killed_workers_cost_no_rows(clip, tmp_path, victims):
    marks = tmp_path / "marks"
    marks.mkdir()

    def slow(frame):
        (marks / str(frame.number)).touch()
        time.sleep(0.03)
        return frame.gray.mean()

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        job = dv.analyze(dv.open(clip).scatter(), slow, things, split="1kB")
        future = client.compute(job.to_parquet(tmp_path / "out", compute=False))
        processes = list(client.run(os.getpid).values())
        while len(list(marks.iterdir())) < 40:
            time.sleep(0.01)
        assert not future.done()
        for process in processes[:victims]:
            os.kill(process, signal.SIGKILL)
        future.result()  # The cluster starts new workers in their place.
    expected = dv.analyze(clip, stats, things).compute()
    ds = dv.read(tmp_path / "out")
    np.testing.assert_array_equal(ds.slow, expected.stats_mean)
    xr.testing.assert_identical(ds.things_box, expected.things_box)


def test_placement_prefers_holders_but_keeps_the_load_even():
    threads = {"a": 1, "b": 1}
    assert assign([{"a": 9}, {"b": 9, "a": 1}, {"b": 9}, {"a": 9}], threads) == list("abba")
    assert assign([{"a": 9}] * 10, threads).count("a") == 6
    assert sorted(assign([{"elsewhere": 9}] * 4, threads)) == list("aabb")
