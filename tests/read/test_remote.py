"""Files are read in place over HTTP and S3, and by any name."""

import shutil
import traceback

import fsspec
import numpy as np
import pytest
import xarray as xr

import daskvid as dv
from daskvid.media import fetch, retry, scan
from tests.clips import checksum, remux, sequential, write_clip
from tests.servers import serve

SECRET = "hunter2-secret"


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(retry, "WAITS", (0.001,) * 4)
    with serve(tmp_path) as server:
        yield server


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    """Ten seconds and some 2 MB, with sound."""
    images = list(np.random.default_rng(0).integers(0, 256, (250, 96, 128, 3), dtype=np.uint8))
    path = tmp_path_factory.mktemp("noisy") / "noisy.mp4"
    return write_clip(path, images=images, gop=25, options={"preset": "superfast"}, audio="aac")


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "flv"])
def test_http(server, tmp_path, noisy, suffix):
    path = remux(noisy, tmp_path / f"a b.{suffix}")
    ds = dv.analyze(f"{server.url}/a b.{suffix}", checksum, split="200kB").compute()
    np.testing.assert_array_equal(ds.checksum, sequential(path))
    assert len(server.sent) < 80


@pytest.mark.parametrize("kept_bytes", [fetch.KEPT_BYTES, 256 * 1024])
def test_a_whole_mp4_is_fetched_once(server, tmp_path, noisy, monkeypatch, kept_bytes):
    monkeypatch.setattr(fetch, "KEPT_BYTES", kept_bytes)
    path = repeat(noisy, tmp_path / "a.mp4", 12)
    dv.analyze(f"{server.url}/a.mp4", checksum).compute()
    assert sum(server.sent) <= 1.1 * path.stat().st_size


@pytest.mark.parametrize("suffix", ["mkv", "ts"])
def test_a_scan_in_ranges_fetches_a_file_once(server, tmp_path, noisy, monkeypatch, suffix):
    monkeypatch.setattr(fetch, "KEPT_BYTES", 64 * 1024)
    monkeypatch.setattr(fetch, "CHUNK_BYTES", 256 * 1024)
    monkeypatch.setattr(scan, "RANGE_BYTES", 12 * 1024**2)
    path = remux(repeat(noisy, tmp_path / "a.mp4", 30), tmp_path / f"a.{suffix}")
    assert len(dv.open(f"{server.url}/a.{suffix}")) == 30 * 250
    assert sum(server.sent) <= 1.25 * path.stat().st_size


def repeat(source, path, times):
    import av

    with av.open(source) as old, av.open(path, "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        packets = [(bytes(p), p.pts, p.dts, p.is_keyframe) for p in old.demux(video=0) if p.size]
        for turn in range(times):
            for data, pts, dts, is_keyframe in packets:
                packet, shift = av.Packet(data), turn * old.streams.video[0].duration
                packet.pts, packet.dts, packet.is_keyframe = pts + shift, dts + shift, is_keyframe
                packet.stream, packet.time_base = stream, old.streams.video[0].time_base
                new.mux(packet)
    return path


def test_ten_seconds_of_an_hour_fetch_little(server, tmp_path, noisy):
    path = repeat(noisy, tmp_path / "hour.mp4", 360)
    size = path.stat().st_size
    assert len(dv.open(f"{server.url}/hour.mp4")) == 90_000
    assert sum(server.sent) < 0.01 * size
    ds = dv.analyze(f"{server.url}/hour.mp4", checksum, start="30:00", stop="30:10").compute()
    np.testing.assert_array_equal(ds.checksum, sequential(noisy))
    assert sum(server.sent) < 0.02 * size
    path.unlink()


def test_passing_faults_are_retried(server, tmp_path, noisy):
    shutil.copy(noisy, tmp_path / "a.mp4")
    server.faults += [
        None,
        "hang up",
        None,
        None,
        503,
        None,
        500,
        429,
        None,
        None,
        None,
        503,
        503,
    ] * 3
    ds = dv.analyze(f"{server.url}/a.mp4", checksum, split="100kB").compute()
    np.testing.assert_array_equal(ds.checksum, sequential(noisy))


@pytest.mark.parametrize(
    ("faults", "kind", "cause"),
    [
        ([404] * 99, FileNotFoundError, "does not exist"),
        ([403] * 99, PermissionError, "access is denied"),
        ([503] * 99, ConnectionError, "HTTP status 503"),
        ([503] * 99 + [None] * 3, ConnectionError, "HTTP status 503"),
        ([403] * 99 + [None] * 3, OSError, "403|denied"),
        ([404] * 99 + [None] * 3, OSError, "404|does not exist"),
    ],
)
def test_lasting_faults_are_named_without_credentials(server, tmp_path, noisy, faults, kind, cause):
    shutil.copy(noisy, tmp_path / "a.mp4")
    server.faults += faults
    url = server.url.replace("//", f"//me:{SECRET}@") + f"/a.mp4?token={SECRET}"
    with pytest.raises(kind, match=f"/a.mp4 .*({cause})") as caught:
        dv.analyze(url, checksum).compute()
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_a_server_without_ranges_is_refused(server, tmp_path, noisy):
    shutil.copy(noisy, tmp_path / "a.mp4")
    server.takes_ranges = False
    with pytest.raises(dv.VideoError, match="a.mp4 is on a server that takes no range requests"):
        dv.analyze(f"{server.url}/a.mp4", checksum)


def test_credentials_are_kept_nowhere(server, tmp_path, clip, monkeypatch):
    monkeypatch.setenv("DASKVID_CACHE", str(tmp_path / "cache"))
    shutil.copy(clip, tmp_path / "a.mp4")
    url = server.url.replace("//", f"//me:{SECRET}@") + f"/a.mp4?token={SECRET}"
    job = dv.analyze(url, checksum, checkpoint=tmp_path / "checkpoint")
    ds = job.compute()
    job.to_parquet(tmp_path / "out")
    assert ds.source == f"{server.url}/a.mp4"
    assert (
        SECRET
        not in f"{job} {dv.open(url)} {dict(job.__dask_graph__())} {dv.read(tmp_path / 'out')}"
    )
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(written) > 6
    assert not any(SECRET.encode() in path.read_bytes() or SECRET in str(path) for path in written)


@pytest.fixture(scope="module")
def s3():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    options = {
        "key": "id",
        "secret": SECRET,
        "endpoint_url": "http://{}:{}".format(*server.get_host_and_port()),
    }
    fs = fsspec.filesystem("s3", **options)
    fs.mkdir("videos")
    yield fs, options
    server.stop()


def test_s3_in_and_out_on_a_cluster(s3, clip, client):
    fs, options = s3
    for name in ("a [1].mp4", "deep/b.mp4"):
        fs.pipe_file(f"videos/in/{name}", clip.read_bytes())
    one = dv.analyze("s3://videos/in/a [1].mp4", checksum, storage_options=options).compute()
    np.testing.assert_array_equal(one.checksum, sequential(clip))

    job = dv.analyze(
        "s3://videos/in", checksum, storage_options=options, checkpoint="s3://videos/kept"
    )
    job.to_parquet("s3://videos/out")
    job.to_parquet("s3://videos/out", overwrite=True)
    tree = dv.read("s3://videos/out", storage_options=options)
    xr.testing.assert_identical(tree, job.compute())
    np.testing.assert_array_equal(tree["deep/b.mp4"].checksum, one.checksum)
    assert SECRET not in str(client.get_worker_logs()) + str(client.get_scheduler_logs())
    with pytest.raises(FileNotFoundError, match="s3://videos/gone.mp4 does not exist"):
        dv.open("s3://videos/gone.mp4", storage_options=options)


def test_any_fsspec_url(clip, tmp_path):
    fsspec.filesystem("memory").pipe_file("/clip.mp4", clip.read_bytes())
    shutil.make_archive(tmp_path / "box", "zip", clip.parent)
    for url in ("memory://clip.mp4", f"zip://clip.mp4::file://{tmp_path}/box.zip"):
        ds = dv.analyze(url, checksum, split="2kB").compute()
        np.testing.assert_array_equal(ds.checksum, sequential(clip))


@pytest.mark.parametrize(
    "name",
    [
        "a b.mp4",
        "été 東京.MP4",
        "take [1].mp4",
        "no-extension",
        "50% #1?.txt",
        "a::b*.mkv",
        "-i.mp4",
    ],
)
def test_names_as_people_type_them(tmp_path, monkeypatch, clip, name):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    shutil.copy(clip, path := tmp_path / name)
    for typed in (path, name, f"./{name}", f"~/{name}", path.as_uri(), f"file://{path}"):
        ds = dv.analyze(typed, checksum, frames=[50]).compute()
        assert (ds.source, ds.checksum.item()) == (str(path), sequential(clip)[50])
