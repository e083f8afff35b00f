"""Every way in gives the frames of a sequential decode, bit for bit."""

import zipfile

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import daskvid as dv
from daskvid.media import scan, sidecar
from tests.clips import MEDIA, checksum, digest, needs_media, remux, sequential, write_clip

OPEN_GOP = {"bf": "3", "x264-params": "open-gop=1:b-adapt=0:scenecut=0"}
REAL = sorted(p for p in (MEDIA / "formats").glob("*") if "fragmented_uuid" not in p.name)


def assert_exact(path, expected=None, *, splits=("auto", "file", "1kB"), steps=(3, 7)):
    expected = np.array(sequential(path) if expected is None else expected)
    video = dv.open(path)
    assert len(video) == len(expected)
    for split in splits:
        ds = dv.analyze(path, checksum, split=split).compute()
        np.testing.assert_array_equal(ds.checksum, expected)
        np.testing.assert_array_equal(ds.frame, np.arange(len(expected)))
        assert ds.time[0] == 0
        assert (np.diff(ds.time) > 0).all()
        assert not ds.damaged.any()
    for step in steps:
        sampled = dv.analyze(path, checksum, every=step, split=splits[-1]).compute()
        np.testing.assert_array_equal(sampled.checksum, expected[::step])
        np.testing.assert_array_equal(sampled.keyframe, ds.keyframe[::step])
        assert not sampled.damaged.any()
    keyframes = dv.analyze(path, checksum, every="keyframe").compute()
    np.testing.assert_array_equal(keyframes.get("checksum", []), expected[keyframes.frame])
    for number in np.random.default_rng(0).integers(len(expected), size=4):
        assert digest(video[number].av) == expected[number]
    return ds, keyframes


@needs_media
@pytest.mark.parametrize("path", REAL, ids=lambda path: path.name)
def test_real_files(path):
    ds, keyframes = assert_exact(path, splits=("auto", "20kB"), steps=(7,))
    np.testing.assert_array_equal(keyframes.frame, ds.frame[ds.keyframe])


@needs_media
@pytest.mark.parametrize(
    "path", [p for p in REAL if p.suffix.lower() in (".mp4", ".mov")], ids=lambda path: path.name
)
def test_an_mp4s_tables_say_what_its_packets_do(path, monkeypatch):
    source = dv.open(path)._source
    scanned = sidecar._index(source, None)
    monkeypatch.setattr(sidecar, "SMALL_BYTES", 0)
    from_tables = sidecar._index(source, None)
    for name in ("packet", "gop_packet", "gop_frame", "gop_is_ordered"):
        np.testing.assert_array_equal(
            getattr(from_tables.timeline, name), getattr(scanned.timeline, name)
        )
    np.testing.assert_allclose(from_tables.timeline.edges, scanned.timeline.edges)


@needs_media
def test_a_file_that_does_not_decode_is_refused():
    with pytest.raises(dv.VideoError, match="fragmented_uuid.mp4 has no frame that can be decoded"):
        dv.analyze(MEDIA / "formats" / "m3_sample_fragmented_uuid.mp4")


@given(
    codec=st.sampled_from(["libx264", "libx265", "mpeg2video", "mpeg4", "libvpx-vp9"]),
    suffix=st.sampled_from(["mp4", "mkv", "ts", "avi"]),
    gop=st.integers(1, 30),
    b_frames=st.integers(0, 4),
    is_open=st.booleans(),
    frames=st.integers(1, 70),
    split=st.integers(200, 30_000),
    step=st.integers(2, 20),
)
def test_any_stream_under_any_split(
    tmp_path_factory, codec, suffix, gop, b_frames, is_open, frames, split, step
):
    options = {
        "libx264": {"x264-params": f"open-gop={is_open:d}:bframes={b_frames}:scenecut=0"},
        "libx265": {"x265-params": f"open-gop={is_open:d}:bframes={b_frames}:log-level=none"},
        "libvpx-vp9": {"cpu-used": "8"},
    }.get(codec, {"bf": str(b_frames)})
    if (codec, suffix) in (("libvpx-vp9", "ts"), ("libx265", "avi")) or frames < 3:
        suffix = "mkv"
    path = tmp_path_factory.mktemp("any") / f"clip.{suffix}"
    write_clip(path, codec, frames=frames, gop=gop, options=options)
    assert_exact(path, splits=(split,), steps=(step,))


CONTAINERS = {
    "mp4": ("libx264", OPEN_GOP),
    "mov": ("libx265", {}),
    "mkv": ("libx264", OPEN_GOP),
    "webm": ("libvpx", {"auto-alt-ref": "1"}),
    "avi": ("libx264", OPEN_GOP),
    "ts": ("libx265", {}),
    "m2ts": ("libx264", OPEN_GOP),
    "mpg": ("mpeg1video", {"bf": "2"}),
    "vob": ("mpeg2video", {"bf": "2"}),
    "mxf": ("mpeg2video", {"bf": "2"}),
    "flv": ("flv", {}),
    "wmv": ("wmv2", {}),
    "asf": ("mpeg4", {"bf": "2"}),
    "ogv": ("libvpx", {}),
    "nut": ("ffv1", {}),
    "rm": ("rv20", {}),
    "ivf": ("libsvtav1", {"preset": "12"}),
    "obu": ("libsvtav1", {"preset": "12"}),
    "h264": ("libx264", OPEN_GOP),
    "hevc": ("libx265", {}),
    "m2v": ("mpeg2video", {"bf": "2"}),
    "m4v": ("mpeg4", {"bf": "2"}),
    "y4m": ("wrapped_avframe", {}),
}


@pytest.mark.parametrize("suffix", CONTAINERS)
def test_containers(tmp_path, suffix):
    codec, options = CONTAINERS[suffix]
    format = {"m4v": "m4v", "ogv": "ogg"}.get(suffix)
    path = write_clip(
        tmp_path / f"clip.{suffix}", codec, frames=100, options=options, format=format
    )
    ds, keyframes = assert_exact(path)
    np.testing.assert_allclose(ds.time, np.arange(100) / 25, atol=1e-6)
    np.testing.assert_allclose(ds.duration, 0.04, atol=1e-6)
    np.testing.assert_array_equal(keyframes.frame, ds.frame[ds.keyframe])
    assert dv.analyze(path, checksum, split="1kB").npartitions > 3


CODECS = {
    "cinepak": ("avi", "rgb24"),
    "ffv1": ("avi", "yuv422p10le"),
    "flashsv": ("flv", "bgr24"),
    "gif": ("gif", "rgb8"),
    "apng": ("apng", "rgb24"),
    "huffyuv": ("avi", "yuv422p"),
    "jpeg2000": ("mov", "yuv420p"),
    "libx264rgb": ("mp4", "rgb24"),
    "mjpeg": ("avi", "yuvj420p"),
    "msmpeg4": ("avi", "yuv420p"),
    "msvideo1": ("avi", "rgb555le"),
    "png": ("mov", "rgba"),
    "prores": ("mov", "yuv422p10le"),
    "qtrle": ("mov", "rgb24"),
    "rawvideo": ("avi", "bgr24"),
    "snow": ("avi", "yuv420p"),
    "svq1": ("mov", "yuv410p"),
    "utvideo": ("avi", "gbrp"),
    "v210": ("mov", "yuv422p10le"),
    "zmbv": ("avi", "bgr0"),
}


@pytest.mark.parametrize("codec", CODECS)
def test_codecs(tmp_path, codec):
    suffix, pix_fmt = CODECS[codec]
    path = write_clip(tmp_path / f"clip.{suffix}", codec, frames=20, gop=6, pix_fmt=pix_fmt)
    assert_exact(path)
    frame = dv.open(path)[7]
    assert frame.rgb.shape == (64, 96, 3)
    assert np.abs(frame.gray - frame.rgb @ [0.299, 0.587, 0.114]).mean() < 4


@pytest.mark.parametrize(
    ("suffix", "container_options"),
    [
        ("mp4", {"movflags": "frag_keyframe+empty_moov"}),
        ("mp4", {"movflags": "frag_keyframe+dash+global_sidx"}),
        ("mp4", {"movflags": "faststart+negative_cts_offsets"}),
        ("mkv", {"live": "1"}),
    ],
)
@pytest.mark.parametrize("small_bytes", [0, 2**30])
def test_layouts(tmp_path, monkeypatch, suffix, container_options, small_bytes):
    monkeypatch.setattr(sidecar, "SMALL_BYTES", small_bytes)
    path = tmp_path / f"clip.{suffix}"
    assert_exact(
        write_clip(path, options=OPEN_GOP, audio="aac", container_options=container_options)
    )


@pytest.mark.parametrize("suffix", ["mp4", "ts", "h264"])
def test_intra_refresh(tmp_path, suffix):
    options = {"x264-params": "intra-refresh=1"}
    assert_exact(write_clip(tmp_path / f"clip.{suffix}", frames=100, options=options))


def test_edit_list(tmp_path, clip):
    def five_frames_early(number, packet):
        packet.pts, packet.dts = packet.pts - 5 * packet.duration, packet.dts - 5 * packet.duration
        return packet

    ds, _ = assert_exact(remux(clip, tmp_path / "cut.mp4", change=five_frames_early))
    assert len(ds.frame) == 95


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
def test_every_packet_flagged_as_a_keyframe(tmp_path, monkeypatch, codec):
    def flag(number, packet):
        packet.is_keyframe = True
        return packet

    monkeypatch.setattr(sidecar, "SMALL_BYTES", 0)
    plain = write_clip(tmp_path / "plain.mp4", codec)
    assert_exact(remux(plain, tmp_path / "flagged.mp4", change=flag))


@pytest.mark.parametrize("first_wrong", [0, 48])
def test_timestamps_in_decode_order(tmp_path, clip, first_wrong):
    def in_decode_order(number, packet):
        if number >= first_wrong - 3:
            packet.pts = packet.dts + 2 * packet.duration
        return packet

    plain = write_clip(
        tmp_path / "plain.mp4", frames=100, options={"x264-params": "b-adapt=0:scenecut=0"}
    )
    path = remux(plain, tmp_path / "wrong.mp4", change=lambda n, p: in_decode_order(n - 3, p))
    assert_exact(path)


@pytest.mark.parametrize("codec", ["libx264", "libx265", "mpeg2video"])
@pytest.mark.parametrize("first", [5, 10])
def test_a_recording_that_starts_in_mid_stream(tmp_path, codec, first):
    options = {"libx264": OPEN_GOP, "mpeg2video": {"bf": "2"}}.get(codec)
    whole = write_clip(tmp_path / "whole.ts", codec, frames=80, options=options)
    with av.open(whole) as container:
        cut = [packet.pos for packet in container.demux(video=0)][first]
    data = whole.read_bytes()
    (path := tmp_path / "late.ts").write_bytes(data[: 3 * 188] + data[cut:])

    expected = []
    with av.open(path) as container:
        for packet in container.demux(video=0):
            try:
                expected += map(digest, packet.decode())
            except av.InvalidDataError:
                continue
    assert len(expected) < 80 - first + 1
    assert_exact(path, expected)


def test_variable_frame_rate(tmp_path):
    ticks = [n for n in range(100) if n < 50 or n % 3 == 0]
    ds, _ = assert_exact(write_clip(tmp_path / "vfr.mp4", ticks=ticks))
    np.testing.assert_allclose(ds.time, np.array(ticks) / 25)


def test_joined_files_of_two_sizes(tmp_path):
    parts = [
        write_clip(tmp_path / f"{width}.ts", frames=100, size=(width, 64)) for width in (96, 128)
    ]
    (path := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    ds, _ = assert_exact(path)
    np.testing.assert_allclose(ds.time, np.arange(200) / 25)
    assert [frame.rgb.shape[1] for frame in dv.open(path)[[99, 100]]] == [96, 128]
    assert dv.open(path).to_xarray()[150].values.shape == (64, 96, 3)


def with_changing_parameter_sets(folder, suffix):
    """Return a clip whose third GOP of many has other parameter sets, which are each sent once."""
    units = []
    for qp, frames in (("20", 24), ("35", 12), ("20", 360)):
        options = {"qp": qp, "bf": "0", "sc_threshold": "0"}
        part = write_clip(folder / "part.h264", frames=frames, options=options)
        found = part.read_bytes().split(b"\0\0\1")[1:]
        units += [u for i, u in enumerate(found) if i < 2 or u[0] & 31 not in (7, 8)]
    (path := folder / "joined.h264").write_bytes(b"".join(b"\0\0\1" + unit for unit in units))

    def stamp(number, packet):
        packet.pts = packet.dts = number * 48000
        return packet

    return path if suffix == "h264" else remux(path, folder / f"joined.{suffix}", change=stamp)


@pytest.mark.parametrize("suffix", ["h264", "mkv", "mp4"])
def test_parameter_sets_that_change_in_mid_file(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(sidecar, "SMALL_BYTES", 0)
    path = with_changing_parameter_sets(tmp_path, suffix)
    assert len(dv.open(path)._sidecar.track.packets.headers) == 3
    assert_exact(path)


def test_a_remote_mp4_that_hides_parameter_sets_is_refused(tmp_path):
    path = with_changing_parameter_sets(tmp_path, "mp4")
    with zipfile.ZipFile(box := tmp_path / "box.zip", "w") as archive:
        archive.write(path, path.name)
    with pytest.raises(dv.VideoError, match="joined.mp4.* changes its codec's settings"):
        dv.analyze(f"zip://joined.mp4::file://{box}", checksum).compute()


@pytest.mark.parametrize("suffix", ["ts", "mkv"])
def test_a_scan_in_ranges_equals_a_sequential_one(tmp_path, monkeypatch, suffix):
    options = {"cluster_time_limit": "500"} if suffix == "mkv" else None
    path = write_clip(
        tmp_path / f"clip.{suffix}", frames=900, audio="aac", container_options=options
    )
    source = dv.open(path)._source
    whole = sidecar._index(source, None).track
    in_ranges = scan._scan_in_ranges(source, whole.stub, 4).finish()
    for name in ("pos", "size", "pts", "dts", "duration", "flags", "crc"):
        np.testing.assert_array_equal(getattr(in_ranges, name), getattr(whole.packets, name))
    assert in_ranges.headers == whole.packets.headers


def test_packets_that_are_not_stored_whole_come_from_the_demuxer(tmp_path):
    from dataclasses import replace

    from daskvid.media.decode import decode

    path = write_clip(tmp_path / "clip.mkv")
    indexed = dv.open(path)._sidecar
    misplaced = replace(indexed, track=replace(indexed.track, payload_offset=1))
    assert [digest(p.av) for p in decode(misplaced, np.arange(40, 60))] == sequential(path)[40:]


@needs_media
def test_choosing_a_stream():
    path = MEDIA / "formats" / "tc_nasa_13013.mp4"
    assert [(len(v), v.width) for v in (dv.open(path, stream=i) for i in (0, 1))] == [
        (325, 320),
        (390, 480),
    ]
    assert dv.analyze(path, checksum, stream=0).compute().sizes["frame"] == 325
    with pytest.raises(dv.VideoError, match="no video stream 2: choose 0 to 1"):
        dv.open(path, stream=2)
