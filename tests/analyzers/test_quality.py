import cv2
import numpy as np
import pytest

import daskvid as dv
from tests.analyzers.material import FAST, FOOTAGE, FPS, ffmpeg_spans, flagged, shot
from tests.clips import needs_media, write_clip


@pytest.fixture(scope="module", params=["yuv420p", "yuv422p10le"])
def tape(request, tmp_path_factory):
    random = np.random.default_rng(0)
    images = shot(0, 200)
    images[10:30] = [np.zeros_like(images[0])] * 20
    images[40:50] = np.uint8(random.integers(8, 22, (10, 180, 320, 1)).repeat(3, axis=3))
    images[55:60] = [image // 4 for image in images[55:60]]  # Dim, but not black.
    images[70:100] = [images[70]] * 30
    images[110:120] = [cv2.GaussianBlur(image, (0, 0), 4) for image in images[110:120]]
    for number in range(130, 140):
        images[number][1::2] = images[number + 2][1::2]
    images[160:185] = [images[160]] * 25
    path = tmp_path_factory.mktemp("tape") / "tape.mp4"
    return write_clip(path, images=images, options=FAST, gop=50, pix_fmt=request.param)


@pytest.fixture(scope="module")
def ds(tape):
    return dv.analyze(tape, dv.Quality()).compute()


def test_black_agrees_with_blackdetect(tape, ds):
    expected = ffmpeg_spans(tape, "blackdetect", "d=0")
    assert len(expected) == 2
    np.testing.assert_allclose(dv.intervals(ds.quality_black)[["start", "stop"]], expected)


def test_frozen_agrees_with_freezedetect(tape, ds):
    expected = ffmpeg_spans(tape, "freezedetect", "d=0.5")
    assert len(expected) == 3
    expected[:, 0] += 1 / FPS  # FFmpeg counts the frame that is then repeated.
    found = dv.intervals(ds.quality_frozen, min_duration=0.5)
    np.testing.assert_allclose(found[["start", "stop"]], expected)


def test_blurred(ds):
    assert flagged(ds.quality_blurred) == list(range(110, 120))


def test_interlaced(ds):
    assert flagged(ds.quality_interlaced) == list(range(130, 140))


def test_one_small_moving_thing_is_no_freeze(tmp_path):
    images = [shot(0, 1)[0] for _ in range(6)]
    for number, image in enumerate(images):
        image[90:94, 8 * number : 8 * number + 4] = 255
    path = write_clip(tmp_path / "clip.mp4", images=images, options=FAST)
    whole, corner = dv.Quality(), dv.Quality(region=(160, 0, 160, 60), name="corner")
    ds = dv.analyze(path, whole, corner).compute()
    assert not ds.quality_frozen.any()
    assert flagged(ds.corner_frozen) == [1, 2, 3, 4, 5]


@needs_media
@pytest.mark.parametrize("name", ["faces_mpf_video_01.mp4", "faces_mpf_video_02.mp4"])
def test_sound_footage_has_no_fault(name):
    ds = dv.analyze(FOOTAGE / name, dv.Quality()).compute()
    for fault in ("black", "frozen", "blurred", "interlaced"):
        assert flagged(ds[f"quality_{fault}"]) == []
