import av
import numpy as np
import pytest
from av.video.reformatter import ColorPrimaries, ColorTrc

import daskvid as dv
from tests.clips import picture, sequential, write_clip

COLOURS = np.array(
    [[200, 40, 40], [40, 180, 60], [30, 60, 220], [255, 255, 255], [0, 0, 0], [128] * 3]
)
BARS = np.repeat(COLOURS.astype(np.uint8), 16, axis=0)[None].repeat(64, axis=0)
LOSSLESS = {"qp": "0"}


def write_planes(path, frame, codec="ffv1", **tags):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 25)
        stream.cctx.width, stream.cctx.height = frame.width, frame.height
        stream.cctx.pix_fmt = frame.format.name
        for name, value in tags.items():
            setattr(stream.cctx, name, value)
            setattr(frame, name, value)
        container.mux([*stream.encode(frame), *stream.encode()])
    return dv.open(path)[0]


def test_conversions_are_ffmpegs(clip):
    video = dv.open(clip)
    for name, format in (("rgb", "rgb24"), ("bgr", "bgr24"), ("gray", "gray")):
        expected = sequential(clip, lambda frame, f=format: frame.to_ndarray(format=f))
        np.testing.assert_array_equal([getattr(frame, name) for frame in video], expected)


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv444p", "yuv422p10le", "yuv420p12le"])
@pytest.mark.parametrize(("matrix", "tag"), [("ITU709", 1), ("ITU601", 6), ("BT2020", 9)])
@pytest.mark.parametrize("color_range", [1, 2])
def test_range_matrix_and_depth(tmp_path, pix_fmt, matrix, tag, color_range):
    stored = av.VideoFrame.from_ndarray(BARS).reformat(
        format=pix_fmt, dst_colorspace=matrix, dst_color_range=color_range
    )
    frame = write_planes(tmp_path / "a.mkv", stored, colorspace=tag, color_range=color_range)
    np.testing.assert_allclose(frame.rgb[32, 8::16], COLOURS, atol=4)
    np.testing.assert_allclose(frame.gray[32, 56::16], [255, 0, 128], atol=1)


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_frames_are_upright(tmp_path, turns, mirrored):
    path = write_clip(
        *(tmp_path / "a.mp4", "libx264rgb"),
        frames=3,
        pix_fmt="rgb24",
        options=LOSSLESS,
        prepare=lambda stream: stream.set_display_rotation(90 * turns, hflip=mirrored),
    )
    expected = np.rot90(picture(2), turns)[:, :: -1 if mirrored else 1]
    video = dv.open(path)
    np.testing.assert_array_equal(video[2].rgb, expected)
    assert (video.height, video.width) == video[2].gray.shape == expected.shape[:2]
    assert video[2].image(width=32, format="gray").shape == ((48, 32) if turns % 2 else (21, 32))
    assert (video[2].av.width, video[2].av.height) == (96, 64)


@pytest.mark.parametrize(
    ("transfer", "signals"),  # Black, 18% grey, diffuse white and the peak, by ITU-R BT.2408.
    [(ColorTrc.SMPTE2084, [0, 0.38, 0.58, 1]), (ColorTrc.ARIB_STD_B67, [0, 0.38, 0.75, 1])],
)
def test_hdr_is_tone_mapped(tmp_path, transfer, signals):
    luma = np.repeat(np.rint(64 + 876 * np.array(signals)), 16)[None].repeat(16, axis=0)
    planes = np.stack([luma, *np.full((2, 16, 64), 512)]).astype(np.uint16)
    stored = av.VideoFrame(64, 16, "yuv444p10le")
    for plane, values in zip(stored.planes, planes, strict=True):
        plane.update(values)
    tags = {"color_trc": transfer, "color_primaries": ColorPrimaries.BT2020, "colorspace": 9}
    frame = write_planes(tmp_path / "a.mkv", stored, **tags)
    black, grey, white, peak = frame.gray[8, 8::16]
    assert black == 0
    assert 100 < grey < 125
    assert 215 < white < 240 < peak
    assert np.ptp(frame.rgb[8, 8::16], axis=1).max() <= 2


def test_scaling_cropping_and_sharing(clip):
    frame = dv.open(clip)[3]
    assert frame.image(height=32).shape == (32, 48, 3)
    halved = frame.gray.reshape(32, 2, 48, 2).mean(axis=(1, 3))
    assert np.abs(frame.image(width=48, format="gray") - halved).mean() < 1
    np.testing.assert_array_equal(frame.crop((80, 10, 30, 20)).rgb, frame.rgb[10:30, 80:])
    assert frame.rgb is frame.rgb
    with pytest.raises(ValueError, match="read-only"):
        frame.rgb[0] = 0
    with pytest.raises(ValueError, match="outside the 96x64 frame"):
        frame.crop((96, 0, 5, 5))
    with pytest.raises(ValueError, match="format must be"):
        frame.image(format="hsv")
