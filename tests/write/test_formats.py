"""Every container and codec, and every real file."""

import warnings
from fractions import Fraction

import av
import cv2
import dask
import numpy as np
import pytest

import daskvid as dv
from daskvid.media.formats import CONTAINERS
from tests.clips import MEDIA, checksum, needs_media, picture, sequential, write_clip
from tests.write.checks import assert_like_source, decoded, lag, psnr, sound

PAIRS = [(s, codec) for s, kind in CONTAINERS.items() if s != ".m4v" for codec in kind.video]
VARIABLE = [t for t in range(100) if t < 50 or t % 3 == 0]


def audio_payloads(path):
    with av.open(path) as container:
        return [bytes(packet)[-40:] for packet in container.demux(audio=0) if packet.size]


def stream_facts(path):
    with av.open(path) as container:
        video = container.streams.video[0]
        frame = next(container.decode(video))
        return {
            "codec": video.cctx.codec.canonical_name,
            "size": (frame.width, frame.height),
            "format": frame.format.name,
            "aspect": video.sample_aspect_ratio or 1,
            "colours": (frame.colorspace, frame.color_primaries, frame.color_trc),
            "interlaced": frame.interlaced_frame,
            "audio": [a.cctx.codec.canonical_name for a in container.streams.audio],
        }


@pytest.mark.parametrize(("suffix", "codec"), PAIRS)
def test_parts_of_variable_rate_video_join(tmp_path, suffix, codec):
    source = write_clip(tmp_path / "in.mp4", ticks=VARIABLE, audio="aac")
    copy = tmp_path / f"out{suffix}"
    dv.transform(source, copy, codec=codec, split=3000).compute()
    assert_like_source(source, copy)
    assert stream_facts(copy)["codec"] == codec
    scores = [psnr(a.rgb, b.rgb) for a, b in zip(dv.open(source), dv.open(copy), strict=True)]
    assert min(scores) > 22


@pytest.mark.parametrize("codec", ["h264", "hevc", "av1", "vp9", "ffv1", "prores"])
def test_one_part_with_several_threads_fits_too(tmp_path, codec):
    source = write_clip(tmp_path / "in.mp4", frames=6, size=(640, 360))
    with dask.config.set(num_workers=4):
        dv.transform(source, tmp_path / "out.mkv", codec=codec, split="file").compute()
    assert len(decoded(tmp_path / "out.mkv")) == 6


@needs_media
@pytest.mark.parametrize("name", sorted(path.name for path in MEDIA.glob("formats/*")))
def test_real_files(tmp_path, name):
    source = MEDIA / "formats" / name
    try:
        video = dv.open(source)
    except dv.VideoError:
        pytest.skip("FFmpeg can't decode it")
    split = source.stat().st_size // 3
    dv.transform(
        source, copy := tmp_path / "a.mp4", height=96, preset="veryfast", crf=12, split=split
    ).compute()
    assert_like_source(source, copy)
    facts = stream_facts(copy)
    assert (facts["codec"], facts["format"], facts["interlaced"]) == ("h264", "yuv420p", False)
    old, new = (
        cv2.resize(each[len(video) // 2].rgb, (24, 24), interpolation=cv2.INTER_AREA)
        for each in (video, dv.open(copy))
    )
    assert psnr(old, new) > 25

    count = min(len(video), max(3, 20_000_000 // (video.width * video.height)))
    stop = video[count].time if count < len(video) else None
    with warnings.catch_warnings(action="ignore"):
        table = dv.transform(source, copy := tmp_path / "a.mkv", codec="ffv1", stop=stop).compute()
    old, new = (dv.analyze(path, checksum, stop=stop).compute().checksum for path in (source, copy))
    if table.note[0]:
        assert "were scaled" in table.note[0]
    else:
        assert np.array_equal(old, new)
    assert np.array_equal(video[0].gray, dv.open(copy)[0].gray)


def test_no_seam_shows(tmp_path):
    images = [np.roll(picture(0, (192, 128)), number, axis=1) for number in range(400)]
    source = write_clip(tmp_path / "in.mp4", images=images, options={"qp": "0"})
    scores = {}
    for split in ("file", "auto"):
        with dask.config.set(num_workers=2):
            dv.transform(source, copy := tmp_path / f"{split}.mp4", split=split).compute()
        pairs = zip(dv.open(source), dv.open(copy), strict=True)
        scores[split] = np.array([psnr(a.gray, b.gray) for a, b in pairs])
    assert dv.open(copy)[200].keyframe
    assert scores["auto"].min() > scores["file"].min() - 1
    assert np.abs(np.diff(scores["auto"])).max() < np.abs(np.diff(scores["file"])).max() + 1


def test_the_index_is_in_front(tmp_path, clip):
    dv.transform(clip, tmp_path / "out.mp4").compute()
    data = (tmp_path / "out.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")


def test_lossless_output_is_exact_in_any_format(tmp_path):
    for pix_fmt in ("yuv420p", "yuv422p10le", "gray", "bgr0"):
        source = write_clip(
            tmp_path / f"{pix_fmt}.mkv", "ffv1", frames=20, size=(97, 65), pix_fmt=pix_fmt
        )
        dv.transform(source, copy := tmp_path / f"{pix_fmt}-copy.mkv", codec="ffv1").compute()
        assert sequential(copy) == sequential(source)


@pytest.mark.parametrize("matrix", [(90, False), (180, False), (270, True), (0, True)])
@pytest.mark.parametrize("name", ["out.mp4", "out.mkv"])
def test_a_turned_anamorphic_picture_looks_the_same(tmp_path, matrix, name):
    def prepare(stream):
        stream.set_display_rotation(matrix[0], hflip=matrix[1])
        stream.cctx.sample_aspect_ratio = Fraction(4, 3)

    source = write_clip(tmp_path / "in.mp4", frames=5, prepare=prepare)
    is_lossless, copy = name == "out.mkv", tmp_path / name
    dv.transform(source, copy, **({"codec": "ffv1"} if is_lossless else {"crf": 5})).compute()
    assert psnr(dv.open(source)[2].gray, dv.open(copy)[2].gray) > 40
    is_turned = matrix[0] % 180 and not is_lossless
    assert stream_facts(copy)["aspect"] == (Fraction(3, 4) if is_turned else Fraction(4, 3))


@pytest.mark.parametrize(
    ("options", "size"),
    [({}, (96, 64)), ({"height": 32}, (48, 32)), ({"width": 51}, (50, 34))],
)
def test_sizes_are_even(tmp_path, options, size):
    source = write_clip(tmp_path / "in.mkv", "ffv1", frames=3, size=(97, 65))
    dv.transform(source, tmp_path / "out.mp4", **options).compute()
    assert stream_facts(tmp_path / "out.mp4")["size"] == size


def test_a_new_shape_keeps_the_picture_undistorted(tmp_path, clip):
    dv.transform(clip, tmp_path / "out.mp4", width=64, height=64).compute()
    assert stream_facts(tmp_path / "out.mp4")["aspect"] == Fraction(3, 2)


@pytest.mark.parametrize("filters", [(), (lambda frame: frame.rgb,)])
@pytest.mark.parametrize("tags", [(1, 1, 1, 1), (6, 6, 6, 2), (2, 2, 2, 1), (9, 9, 16, 1)])
def test_colours_stay(tmp_path, tags, filters):
    def prepare(stream):
        c = stream.cctx
        c.colorspace, c.color_primaries, c.color_trc, c.color_range = tags

    images = [np.full((64, 96, 3), colour, np.uint8) for colour in [(170, 60, 70), (70, 150, 60)]]
    source = write_clip(tmp_path / "in.mp4", images=images, prepare=prepare)
    dv.transform(source, copy := tmp_path / "out.mp4", *filters, crf=1).compute()
    assert stream_facts(copy)["colours"] == ((1, 1, 1) if tags[2] == 16 else tags[:3])
    for old, new in zip(dv.open(source), dv.open(copy), strict=True):
        assert np.abs(old.rgb.astype(int) - new.rgb).max() <= 4


def test_pixels_never_pass_through_rgb(tmp_path, clip):
    dv.transform(clip, tmp_path / "out.mp4", crf=0, split=5000).compute()
    assert sequential(tmp_path / "out.mp4") == sequential(clip)


def test_interlaced_input_is_deinterlaced_alike_under_every_split(tmp_path):
    images = np.zeros((24, 64, 96, 3), np.uint8)
    for field in range(48):
        images[field // 2, field % 2 :: 2, field : field + 30] = 255
    options = {"flags": "+ildct", "x264-params": "tff=1", "qp": "1"}
    source = write_clip(tmp_path / "in.mp4", images=list(images), gop=4, options=options)

    def combing(path):
        return np.abs(np.diff(dv.open(path)[9].gray[8:-8].astype(int), axis=0)).mean()

    for split in ("file", 100):
        dv.transform(source, tmp_path / f"{split}.mp4", crf=0, split=split).compute()
    assert sequential(tmp_path / "file.mp4") == sequential(tmp_path / "100.mp4")
    assert combing(tmp_path / "100.mp4") < combing(source) / 4
    for name, options in {
        "kept.mp4": {"deinterlace": False},
        "kept.mkv": {"codec": "ffv1"},
    }.items():
        dv.transform(source, tmp_path / name, **options).compute()
        assert stream_facts(tmp_path / name)["interlaced"]
        assert combing(tmp_path / name) > combing(source) / 2


@pytest.mark.parametrize(
    ("name", "codec", "suffix", "expected"),
    [
        ("in.mp4", "aac", ".mp4", "aac"),
        ("in.mp4", "aac", ".mkv", "aac"),
        ("in.ts", "aac", ".mp4", "aac"),
        ("in.mkv", "ac3", ".mov", "ac3"),
        ("in.mkv", "libopus", ".mp4", "opus"),
        ("in.mkv", "flac", ".mkv", "flac"),
        ("in.avi", "libmp3lame", ".mp4", "mp3"),
        ("in.mov", "pcm_s24le", ".mkv", "pcm_s24le"),
        ("in.mov", "pcm_s16le", ".mp4", None),
        ("in.ts", "mp2", ".mp4", None),
    ],
)
def test_audio_is_copied_where_it_can_be(tmp_path, name, codec, suffix, expected):
    source = write_clip(tmp_path / name, audio=codec, options={"bf": "0"})
    dv.transform(source, copy := tmp_path / f"out{suffix}").compute()
    assert stream_facts(copy)["audio"] == [expected or "aac"]
    assert abs(lag(source, copy)) < 0.002
    if expected:
        assert audio_payloads(copy)[-20:] == audio_payloads(source)[-20:]


@pytest.mark.parametrize(("audio", "kept"), [(False, []), ("FLAC ", ["flac"]), ("opus", ["opus"])])
def test_audio_can_be_dropped_or_converted(tmp_path, clip, audio, kept):
    dv.transform(clip, copy := tmp_path / "out.mkv", audio=audio).compute()
    assert stream_facts(copy)["audio"] == kept
    assert not kept or abs(lag(clip, copy)) < 0.002


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".webm"])
def test_a_cut_is_exact_in_picture_and_sound(tmp_path, clip, suffix):
    dv.transform(
        clip, copy := tmp_path / f"out{suffix}", start="0:01.08", stop=2.6, crf=4
    ).compute()
    video = dv.open(copy)
    assert len(decoded(copy)) == len(video) == 38
    assert psnr(video[0].gray, dv.open(clip)[27].gray) > 40
    assert abs(lag(clip, copy, offset=1.08)) < 0.002
    samples, start, rate = sound(copy)
    assert abs(start) < 0.002
    assert len(samples) / rate == pytest.approx(1.52, abs=0.002)


def test_a_cut_of_lossless_sound_is_lossless(tmp_path):
    source = write_clip(tmp_path / "in.mov", audio="pcm_s24le")
    dv.transform(source, copy := tmp_path / "out.mkv", start=0.4, stop=1).compute()
    assert np.array_equal(sound(copy)[0], sound(source)[0][19_200:48_000])
