"""Damaged files are read to their end, and bad input is refused with its cause."""

import os
import warnings

import av
import numpy as np
import pytest

import daskvid as dv
from daskvid.media import container, sidecar
from tests.clips import checksum, remux, sequential, write_clip


def analyze_damaged(path, **options):
    with pytest.warns(dv.DamageWarning, match=r"\d+ of \d+ frames are damaged") as caught:
        ds = dv.analyze(path, checksum, **options).compute()
    assert len(caught) == 1
    return ds


def scrambled(packet, share=0.5):
    data = bytearray(packet)
    start = int(len(data) * share)
    data[start:] = np.random.default_rng(0).bytes(len(data) - start)
    packet.update(data)
    return packet


@pytest.mark.parametrize(
    ("codec", "share"),
    [
        *((codec, 0) for codec in ("libx264", "libx265", "mpeg2video", "mpeg4", "libvpx-vp9")),
        *((codec, 0.3) for codec in ("libx264", "mpeg2video", "mpeg4")),
    ],
)
def test_one_broken_packet_marks_its_gop_and_no_other(tmp_path, codec, share):
    options = {"libx265": {"x265-params": "log-level=none:open-gop=0:scenecut=0"}}.get(codec)
    clean = write_clip(tmp_path / "clean.mp4", codec, options=options, size=(192, 128))
    path = remux(
        clean, tmp_path / "bad.mp4", change=lambda n, p: scrambled(p, share) if n == 25 else p
    )
    expected = np.array(sequential(clean))
    results = [analyze_damaged(path, split=split) for split in ("file", "1kB")]
    for ds in results:
        assert len(ds.frame) == 60
        assert 0 < ds.damaged.sum() <= 14
        np.testing.assert_array_equal(ds.checksum[~ds.damaged], expected[~ds.damaged])
        np.testing.assert_array_equal(ds.damaged, results[0].damaged)


def test_errors_raise_names_the_file_the_time_and_the_offset(tmp_path, clip):
    path = remux(clip, tmp_path / "bad.mp4", change=lambda n, p: scrambled(p, 0) if n == 30 else p)
    with pytest.raises(
        dv.DamageError, match=r"bad.mp4 is damaged at 0:00:01\.\d+ .*byte offset \d+"
    ):
        dv.analyze(path, checksum, errors="raise").compute()


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "ts", "flv", "h264"])
@pytest.mark.parametrize("small_bytes", [0, 2**30])
def test_a_file_that_is_cut_off(tmp_path, monkeypatch, suffix, small_bytes):
    monkeypatch.setattr(sidecar, "SMALL_BYTES", small_bytes)
    options = {"movflags": "faststart"} if suffix == "mp4" else None
    whole = write_clip(tmp_path / f"whole.{suffix}", size=(320, 240), container_options=options)
    with av.open(whole) as opened:
        packet = [p for p in opened.demux(video=0) if p.is_keyframe][3]
    (path := tmp_path / f"cut.{suffix}").write_bytes(
        whole.read_bytes()[: packet.pos + packet.size // 2]
    )
    ds = analyze_damaged(path, split="10kB")
    assert ds.damaged[-1]
    assert ds.damaged.sum() == 1
    assert len(ds.frame) >= 30
    np.testing.assert_array_equal(ds.checksum[:-1], sequential(whole)[: len(ds.frame) - 1])


@pytest.mark.parametrize("suffix", ["mkv", "ts"])
def test_a_stretch_that_the_demuxer_skips_is_reported(tmp_path, suffix):
    options = {"cluster_time_limit": "200"} if suffix == "mkv" else None
    path = write_clip(tmp_path / f"clip.{suffix}", frames=100, container_options=options)
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 4000] = bytes(4000)
    path.write_bytes(data)
    ds = analyze_damaged(path)
    assert ds.time[-1] == pytest.approx(99 / 25)
    assert not ds.damaged[:30].any()


def test_a_frame_lost_from_a_transport_stream_is_reported(tmp_path):
    path = write_clip(tmp_path / "clip.ts", "libx265")
    with av.open(path) as opened:
        packet = list(opened.demux(video=0))[28]
    data = bytearray(path.read_bytes())
    data[data.index(b"\0\0\1\xe0", packet.pos)] = 0xFF
    path.write_bytes(data)
    assert len(analyze_damaged(path).frame) == 59


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "avi", "vob"])
@pytest.mark.parametrize("seed", range(4))
def test_flipped_bits_give_the_same_rows_under_any_split(tmp_path, suffix, seed):
    codec = (
        "mpeg2video" if suffix == "vob" else ("libx264", "libx265")[seed % 2 and suffix != "avi"]
    )
    path = write_clip(tmp_path / f"clip.{suffix}", codec, frames=100)
    data = np.fromfile(path, np.uint8)
    random = np.random.default_rng(seed)
    data[random.integers(len(data) // 4, len(data) * 3 // 4, size=10 * 3**seed)] ^= 0x55
    data.tofile(path)
    with warnings.catch_warnings(action="ignore", category=dv.DamageWarning):
        whole, split = (dv.analyze(path, checksum, split=s).compute() for s in ("file", "1kB"))
    assert len(whole.frame) == len(dv.open(path))
    np.testing.assert_array_equal(whole.time, split.time)
    assert whole.damaged.any() or seed == 0
    assert whole.damaged.any() == split.damaged.any()


def bad_inputs(folder):
    clip = write_clip(folder / "clip.ts")
    whole = write_clip(folder / "whole.mp4").read_bytes()
    contents = {
        "empty.mp4": (b"", "is empty"),
        "notes.txt": (b"Remember the milk.\n" * 99, "is a text file"),
        "noise.mp4": (bytes(range(256)) * 9, "is not a video"),
        "cut.mp4": (whole[: len(whole) // 2], "cut off"),
        "hls.mp4": (
            f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:2,\n{clip}\n#EXT-X-ENDLIST\n".encode(),
            "playlist",
        ),
        "list.m3u8": (
            f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:2,\n{clip}\n#EXT-X-ENDLIST\n".encode(),
            "playlist",
        ),
        "concat.mp4": (b"ffconcat version 1.0\nfile clip.ts\n", "concat list"),
    }
    for name, (data, cause) in contents.items():
        (folder / name).write_bytes(data)
        yield name, cause
    write_clip(folder / "song.m4a", None, audio="aac")
    os.mkfifo(folder / "pipe.mp4")
    yield from [("song.m4a", "only audio"), ("gone.mp4", "does not exist"), ("pipe.mp4", "a pipe")]


def test_bad_input_is_refused_at_the_call_in_one_sentence(tmp_path):
    for name, cause in list(bad_inputs(tmp_path)):
        with pytest.raises((dv.VideoError, FileNotFoundError), match=f"{name} .*{cause}") as caught:
            dv.analyze(tmp_path / name, checksum)
        assert "\n" not in str(caught.value)
        assert ". " not in str(caught.value)


def test_frames_past_the_limit_are_refused(tmp_path):
    (path := tmp_path / "wide.y4m").write_bytes(
        b"YUV4MPEG2 W20000 H16 F25:1 C420\nFRAME\n" + bytes(480_000)
    )
    with pytest.raises(dv.VideoError, match="20000x16, past the limit of 16,384"):
        dv.open(path)


@pytest.mark.parametrize("suffix", ["mp4", "ts"])
def test_packets_past_the_limit_are_refused(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(container, "MAX_PACKETS", 50)
    monkeypatch.setattr("daskvid.media.scan.MAX_PACKETS", 50)
    with pytest.raises(dv.VideoError, match="packets, past the limit of 50"):
        dv.open(write_clip(tmp_path / f"clip.{suffix}"))


def test_a_file_that_changes_after_the_call_is_not_misread(tmp_path):
    job = dv.analyze(path := write_clip(tmp_path / "clip.mp4"), checksum)
    write_clip(path, frames=30)
    with pytest.raises(dv.VideoError, match="changed after it was indexed"):
        job.compute()


@pytest.mark.parametrize("ruined", [13, 14, 15, 40])
def test_a_decoders_threads_do_not_move_the_damage(tmp_path, clip, ruined):
    def ruin(number, packet):
        if number == ruined:
            packet.update(bytes(packet.size))
        return packet

    path = remux(clip, tmp_path / "ruined.mp4", change=ruin)
    with pytest.warns(dv.DamageWarning):
        wanted = dv.analyze(path, checksum, split="file").compute().damaged
    assert [frame.damaged for frame in dv.open(path)] == wanted.values.tolist()
