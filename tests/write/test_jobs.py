"""Filters, patterns, archives, checkpoints and clusters, and what a failure leaves behind."""

import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time

import av
import dask
import fsspec
import numpy as np
import pandas as pd
import PIL.Image
import pytest

import daskvid as dv
from daskvid.engine import destinations, rewrite
from tests.clips import remux, sequential, write_clip
from tests.servers import serve
from tests.write.checks import assert_like_source, decoded, psnr


def invert(frame):
    return 255 - frame.rgb


def left_half(frame):
    return frame.rgb[:, : frame.size[0] // 2]


class Trail(dv.Analyzer):
    context = 2

    def process(self, frame):
        return np.max([each.rgb for each in (*frame.earlier, frame)], axis=0)


def names_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def lossless(source, dest, *filters, **options):
    dv.transform(source, dest, *filters, codec="ffv1", overwrite=True, **options).compute()
    return np.array([frame.rgb for frame in dv.open(dest)])


def test_filters_see_each_others_pictures(tmp_path, clip):
    frames = np.array([frame.rgb for frame in dv.open(clip)])
    got = lossless(clip, tmp_path / "out.mkv", invert, left_half, split=3000)
    assert np.array_equal(got, 255 - frames[:, :, :48])


def test_context_crosses_seams(tmp_path, clip):
    whole = lossless(clip, tmp_path / "out.mkv", Trail(), Trail(), split="file")
    assert np.array_equal(lossless(clip, tmp_path / "out.mkv", Trail(), Trail(), split=1), whole)


@pytest.mark.parametrize(
    "function",
    [lambda f: f.gray, lambda f: PIL.Image.fromarray(f.rgb).convert("P"), lambda f: f.av],
)
def test_other_kinds_of_image(tmp_path, clip, function):
    got = lossless(clip, tmp_path / "out.mkv", function, stop=0.2)
    assert got.shape == (5, 64, 96, 3)
    assert psnr(dv.open(tmp_path / "out.mkv")[0].gray, dv.open(clip)[0].gray) > 20


@pytest.mark.parametrize("value", [None, 3, np.zeros((8, 8, 3)), np.zeros((8, 8, 4), np.uint8)])
def test_a_filter_that_gives_no_image_is_named(tmp_path, clip, value):
    with pytest.raises(TypeError, match=r"uint8 image.*frame 0 of .*clip.mp4"):
        dv.transform(clip, tmp_path / "out.mp4", lambda frame: value).compute()


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("a.avi", {}, "must end in"),
        ("a.mp4", {"codec": "divx"}, "codec must be one of"),
        ("a.webm", {"codec": "H.264"}, "In .webm, codec"),
        ("a.mp4", {"crf": 70}, "crf must be"),
        ("a.mkv", {"codec": "ffv1", "crf": 1}, "no crf"),
        ("a.mp4", {"preset": "quick"}, "preset must be"),
        ("a.webm", {"audio": "aac"}, "In .webm, audio"),
        ("a.mp4", {"width": 0}, "width must be"),
        ("a.mp4", {"start": "1h"}, "past the end"),
        ("{nope}.mp4", {}, "no field {nope}"),
        ("a.mp4", {"intervals": [1, 2]}, "table with start and stop"),
    ],
)
def test_bad_options_are_refused_at_the_call(tmp_path, clip, name, options, cause):
    with pytest.raises(ValueError, match=cause):
        dv.transform(clip, tmp_path / name, **options)


def test_it_is_lazy_and_replaces_only_when_told(tmp_path, clip):
    job = dv.transform(clip, dest := tmp_path / "new folder" / "ünï [1].MP4")
    assert names_in(tmp_path) == []
    assert dask.compute(job)[0].to_dict("records")[0]["frames"] == 100
    with pytest.raises(FileExistsError, match="overwrite=True"):
        dv.transform(clip, dest)
    with pytest.raises(FileExistsError):
        job.compute()
    dv.transform(clip, dest, stop=1, overwrite=True).compute()
    assert len(dv.open(dest)) == 25
    assert names_in(tmp_path) == ["new folder/ünï [1].MP4"]


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
def test_the_source_is_never_replaced(tmp_path, clip, link):
    dest = source = shutil.copy(clip, tmp_path / "a.mp4")
    if link:
        link(source, dest := tmp_path / "b.mp4")
    for options in ({"overwrite": True}, {}):
        with pytest.raises(ValueError, match="is a source"):
            dv.transform(source, dest, **options)


def test_a_failure_leaves_nothing_and_keeps_the_old_file(tmp_path, clip):
    (dest := tmp_path / "out.mp4").write_text("old")
    with pytest.raises(ZeroDivisionError, match="frame 70 of"):
        job = dv.transform(clip, dest, lambda f: 1 / (f.number - 70) and f.rgb, overwrite=True)
        job.compute()
    assert (names_in(tmp_path), dest.read_text()) == (["out.mp4"], "old")


@pytest.mark.parametrize("share", [0.3, 0.99])
def test_a_full_disk_leaves_nothing(tmp_path, clip, share):
    dv.transform(clip, dest := tmp_path / "out.mp4").compute()
    size = dest.stat().st_size
    dest.unlink()
    job, limits = dv.transform(clip, dest), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(size * share), limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            job.compute()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert names_in(tmp_path) == []


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interruption_leaves_nothing(tmp_path, clip, ending):
    script = f"""
import daskvid, os, signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)
def slow(frame):
    if frame.number == 80:
        os.kill(os.getpid(), {ending})
        time.sleep(0.3)
    return frame.rgb
daskvid.transform({str(clip)!r}, "out.mp4", slow, split=3000).compute()
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (run.returncode, names_in(tmp_path)) == (-ending, [])


def test_a_clip_for_each_interval(tmp_path, clip):
    table = pd.DataFrame(
        {"start": [0.2, 1, 0], "stop": [1.2, 2, 4], "label": ["../../up", "..", "/etc/x"]}
    )
    job = dv.transform(clip, tmp_path / "a/b/{label}/{index:02}.mkv", intervals=table, codec="ffv1")
    assert job.compute().frames.tolist() == [25, 25, 100]
    made = ["a/b/.._.._up/00.mkv", "a/b/_/01.mkv", "a/b/_etc_x/02.mkv"]
    assert names_in(tmp_path) == made
    assert sequential(tmp_path / made[1]) == sequential(clip)[25:50]
    with pytest.raises(ValueError, match="put {index} in dest"):
        dv.transform(clip, tmp_path / "one.mp4", intervals=table)
    assert dv.transform(clip, tmp_path / "{index}.mp4", intervals=table[:0]).compute().empty


def test_an_archive_goes_on_past_a_bad_file_and_resumes(tmp_path, clip):
    (tapes := tmp_path / "tapes" / "1998").mkdir(parents=True)
    shutil.copy(clip, tapes / "a.b.mp4")
    write_clip(tapes.parent / "c.avi", "mpeg4")
    (tapes / "bad.mp4").write_text("no video")
    arguments = tapes.parent, tapes.parent / "access/{relpath}.mp4"
    with pytest.warns(dv.DamageWarning, match="1 of 3 files could not be read"):
        assert dv.transform(*arguments).compute().status.tolist() == ["ok", "failed", "ok"]
    assert names_in(tapes.parent / "access") == ["1998/a.b.mp4", "c.mp4"]
    shutil.copy(clip, tapes / "bad.mp4")
    statuses = dv.transform(*arguments, skip_existing=True).compute().status
    assert statuses.tolist() == ["skipped", "ok", "skipped"]
    assert {*dv.transform(*arguments, skip_existing=True).compute().status} == {"skipped"}
    with pytest.raises(ValueError, match="Two outputs"):
        dv.transform(tapes, tmp_path / "all.mp4")


def test_repair_gives_a_clean_copy_and_the_spans(tmp_path, clip):
    data = bytearray(clip.read_bytes())
    with av.open(clip) as container:
        for i, packet in enumerate(container.demux()):
            if (
                packet.size
                and packet.dts * packet.time_base > 2 > packet.dts * packet.time_base - 0.1
            ):
                data[packet.pos : packet.pos + packet.size] = bytes([0xFF - i % 2]) * packet.size
    (source := tmp_path / "damaged.mp4").write_bytes(data)
    with pytest.warns(dv.DamageWarning, match="frames are damaged"):
        (row,) = dv.transform(source, copy := tmp_path / "out.mp4").compute().itertuples()
    assert (row.status, len(decoded(copy))) == ("damaged", 100)
    assert 1.8 < row.concealed[0][0] < row.concealed[-1][1] < 3
    assert sum(b - a for a, b in row.concealed) == pytest.approx(row.frames_damaged / 25)
    with pytest.raises(dv.DamageError):
        dv.transform(source, tmp_path / "strict.mp4", errors="raise").compute()


def test_metadata_is_kept(tmp_path, clip):
    with av.open(clip) as old, av.open(source := tmp_path / "in.mov", "w") as new:
        new.metadata.update(title="Wedding", timecode="10:00:00:00")
        streams = [
            new.add_stream_from_template(stream) for stream in (*old.streams, old.streams[1])
        ]
        streams[2].metadata["language"] = "fra"
        for packet in filter(lambda packet: packet.size, old.demux()):
            for stream in streams[1:] if packet.stream.type == "audio" else streams[:1]:
                packet.stream = stream
                new.mux(packet)
    dv.transform(source, copy := tmp_path / "out.mp4").compute()
    assert_like_source(source, copy)
    with av.open(copy) as container:
        assert container.metadata["title"] == "Wedding"
        assert container.streams.audio[1].language == "fra"
    assert dv.open(copy).timecode == "10:00:00:00"


def test_a_checkpoint_resumes_under_another_split(tmp_path, clip):
    log, flag = tmp_path / "log", tmp_path / "flag"

    def noted(frame):
        if frame.number == 60 and not flag.exists():
            time.sleep(0.5)
            raise RuntimeError("stop")
        with log.open("a") as file:
            print(frame.number, file=file)
        return invert(frame)

    options = {"checkpoint": tmp_path / "kept", "codec": "ffv1"}
    with pytest.raises(RuntimeError):
        dv.transform(clip, tmp_path / "out.mkv", noted, split=1, **options).compute()
    flag.touch()
    log.unlink()
    min((tmp_path / "kept").glob("*/*.range")).write_text("broken")
    with dask.config.set(num_workers=3):
        dv.transform(clip, tmp_path / "out.mkv", noted, **options).compute()
    assert 10 < len(log.read_text().split()) < 70
    got = np.array([frame.rgb for frame in dv.open(tmp_path / "out.mkv")])
    assert np.array_equal(got, [invert(frame) for frame in dv.open(clip)])
    with pytest.raises(ValueError, match="another encoding"):
        dv.transform(clip, tmp_path / "b.mkv", noted, height=32, **options)


def test_a_slow_split_is_saved_as_it_goes(tmp_path, clip, monkeypatch):
    monkeypatch.setattr(rewrite, "SAVE_SECONDS", 0)
    options = {"checkpoint": tmp_path / "kept", "stop": 0.4, "crf": 0}
    dv.transform(clip, tmp_path / "out.mp4", **options).compute()
    assert len([*(tmp_path / "kept").glob("*/*.range")]) == 10
    assert sequential(tmp_path / "out.mp4") == sequential(clip)[:10]


def test_one_long_gop_is_not_decoded_over_and_over(tmp_path):
    source = write_clip(tmp_path / "in.mp4", frames=400, gop=999, options={"sc_threshold": "0"})
    with dask.config.set(num_workers=2), pytest.MonkeyPatch.context() as patch:
        patch.setattr("daskvid.plan.parts._PART_PIXELS", 10 * 96 * 64)
        job = dv.transform(source, tmp_path / "out.mkv", codec="ffv1")
    assert (
        sum(key[0].startswith("transform-") for key in job.__dask_graph__() if len(key) == 2) <= 5
    )


def test_a_url_as_destination(tmp_path, clip):
    dv.transform(clip, "memory://out/{stem}.mkv", codec="ffv1").compute()
    memory = fsspec.filesystem("memory")
    memory.get_file("/out/clip.mkv", str(tmp_path / "out.mkv"))
    assert sequential(tmp_path / "out.mkv") == sequential(clip)
    with pytest.raises(FileExistsError):
        dv.transform(clip, "memory://out/clip.mkv")
    memory.rm("/out", recursive=True)


def test_workers_that_share_no_disk_with_the_client(tmp_path, clip, client, monkeypatch):
    # To the workers, this client's folders are then another machine's.
    monkeypatch.setattr(destinations.socket, "gethostname", lambda: f"not-{os.uname().nodename}")
    assert socket.gethostname() not in client.run(lambda: os.uname().nodename).values()
    with serve(clip.parent) as server:
        url = f"{server.url}/clip.mp4"
        dv.transform(url, tmp_path / "out.mkv", codec="ffv1", split=5000).compute()
        dv.extract(url, tmp_path / "{frame}.png", frames=[3, 77]).compute()
        with pytest.raises(RuntimeError, match="this worker doesn't share"):
            dask.compute(dv.transform(url, tmp_path / "lost.mp4"))
    assert names_in(tmp_path) == ["3.png", "77.png", "out.mkv"]
    assert sequential(tmp_path / "out.mkv") == sequential(clip)


def test_a_remuxed_stream_with_no_timestamps(tmp_path, clip):
    source = remux(clip, tmp_path / "in.h264")
    dv.transform(source, copy := tmp_path / "out.mp4", split=3000).compute()
    assert_like_source(source, copy)
