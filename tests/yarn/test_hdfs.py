"""Jobs on YARN that read and write HDFS."""

import os
import signal
import time

import dask
import fsspec
import numpy as np
import pytest
import xarray as xr

import daskvid as dv
from tests.clips import write_clip

pytestmark = pytest.mark.yarn


@pytest.fixture(scope="module")
def local_video(tmp_path_factory):
    """Some twenty blocks of noise."""
    images = list(np.random.default_rng(0).integers(0, 256, (600, 128, 192, 3), dtype=np.uint8))
    options = {"preset": "ultrafast", "qp": "12"}
    return write_clip(
        tmp_path_factory.mktemp("hdfs") / "a.mp4", images=images, gop=4, options=options
    )


@pytest.fixture
def video_url(local_video, hdfs_url):
    with fsspec.open(url := f"{hdfs_url}/tapes/my video.mp4", "wb") as file:
        file.write(local_video.read_bytes())
    return url


def analyzers(seconds=0):
    def row_sums(frame):  # Nested, so that it is sent to the workers by value.
        time.sleep(seconds)
        return frame.gray.sum(axis=1, dtype="int64")

    return row_sums, dv.Faces()


def assert_local_result(ds, local_video):
    expected = dv.analyze(local_video, *analyzers()).compute(scheduler="threads")
    xr.testing.assert_identical(ds, expected.assign_attrs(source=ds.source))


def test_hdfs_in_and_out(yarn_client, hadoop, local_video, video_url, hdfs_url):
    blocks = hadoop.webhdfs(
        video_url.removeprefix(hadoop.hdfs).replace(" ", "%20"), "GETFILEBLOCKLOCATIONS"
    )
    assert len(blocks["BlockLocations"]["BlockLocation"]) > 10
    ds = dv.analyze(video_url, *analyzers()).compute()
    assert ds.source == video_url
    assert_local_result(ds, local_video)

    job = dv.analyze(f"{hdfs_url}/tapes", *analyzers(), checkpoint=f"{hdfs_url}/kept")
    job.to_parquet(f"{hdfs_url}/out")
    job.to_parquet(f"{hdfs_url}/out", overwrite=True)
    assert_local_result(dv.read(f"{hdfs_url}/out")["my video.mp4"].to_dataset(), local_video)


def test_a_container_killed_in_mid_job(yarn_client, local_video, video_url, eventually):
    victim, process = next(iter(yarn_client.run(os.getpid).items()))
    future = yarn_client.compute(dv.analyze(video_url, *analyzers(0.02), split="1MiB"))
    eventually(lambda: sum("analyze" in str(key) for key in yarn_client.has_what()[victim]) > 1)
    assert not future.done()
    os.kill(process, signal.SIGKILL)
    assert_local_result(future.result(), local_video)


def test_placement_keeps_reads_on_their_node(yarn_client, hadoop, video_url, capsys):
    path = video_url.removeprefix(hadoop.hdfs).replace(" ", "%20")
    blocks = hadoop.webhdfs(path, "GETFILEBLOCKLOCATIONS")["BlockLocations"]["BlockLocation"]
    holders = np.array([block["names"][0].partition(":")[0] for block in blocks])
    sidecar = dv.open(video_url)._sidecar
    packets, order = sidecar.track.packets, sidecar.timeline.packet

    def host(frame):
        from distributed import get_worker

        time.sleep(0.005)
        return get_worker().ip

    def local_share(placement):
        with dask.config.set({"daskvid.placement": placement}):
            hosts = dv.analyze(video_url, host, split="1MiB").compute().host.values
        is_local = holders[packets.pos[order] // blocks[0]["length"]] == hosts
        return np.average(is_local, weights=packets.size[order])

    placed, unplaced = local_share(True), local_share(False)
    with capsys.disabled():
        print(f"\nBytes read from the local node: {placed:.0%} placed, {unplaced:.0%} not.")
    fair = 1 - abs((holders == holders[0]).mean() - 0.5)  # The most that an even load allows.
    assert placed > fair - 0.2
