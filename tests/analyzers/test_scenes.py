from itertools import accumulate, islice

import av
import numpy as np
import pytest

import daskvid as dv
from tests.analyzers.material import FAST, FOOTAGE, flagged, shot
from tests.clips import needs_media, write_clip

SINGLE_SHOTS = [
    "faces_intel_book.mkv",
    "faces_mpf_five-second-marathon-clip.mkv",
    "faces_mpf_video_01.mp4",
    "faces_mpf_video_02.mp4",
]


def cuts(tmp_path, images, **settings):
    path = write_clip(tmp_path / "clip.mp4", images=images, options=FAST)
    return flagged(dv.analyze(path, dv.Scenes(**settings)).compute().scene_cut)


def dimmed(images, gains):
    return [
        np.uint8((image * gain).clip(0, 255)) for image, gain in zip(images, gains, strict=True)
    ]


@needs_media
def test_the_published_scene_changes():
    """They are published as the middles of two black spans, whose ends are what is marked."""
    ds = dv.analyze(FOOTAGE / "cuts_psd_testvideo.mp4", dv.Scenes(), dv.Quality()).compute()
    published = np.loadtxt(
        FOOTAGE / "cuts_psd_testvideo.scenes.csv", delimiter=",", skiprows=2, max_rows=2, usecols=2
    )
    black = dv.intervals(ds.quality_black)
    # The clip also fades in at its start.
    ends = [black.last_frame[black.first_frame <= middle].max() for middle in (0, *published)]
    assert (ends[1:] > published).all()
    np.testing.assert_allclose(flagged(ds.scene_cut), ends, atol=5)


@needs_media
def test_every_cut_in_spliced_footage(tmp_path):
    def piece(name, start, length):
        with av.open(FOOTAGE / name) as container:
            frames = islice(container.decode(video=0), start, start + length)
            return [frame.to_ndarray(width=480, height=270, format="rgb24") for frame in frames]

    # Each clip follows each other one.
    order = [0, 1, 2, 3, 0, 2, 1, 3, 2, 0, 3, 1, 0]
    pieces = [piece(SINGLE_SHOTS[clip], 5 * i, 4 + i) for i, clip in enumerate(order)]
    images = [image for piece in pieces for image in piece]
    assert cuts(tmp_path, images) == list(accumulate(map(len, pieces[:-1])))


@needs_media
@pytest.mark.parametrize("name", SINGLE_SHOTS)
@pytest.mark.parametrize("every", [1, "1s"])
def test_no_cut_in_a_single_shot(name, every):
    assert not dv.analyze(FOOTAGE / name, dv.Scenes(), every=every).compute().scene_cut.any()


def test_hard_cuts_between_fast_pans(tmp_path):
    assert cuts(tmp_path, shot(0, 12, speed=12) + shot(1, 2) + shot(2, 9, speed=12)) == [12, 14]


@pytest.mark.parametrize("length", [2, 4, 10, 60])
def test_a_fade_through_black_is_one_cut(tmp_path, length):
    gains = np.linspace(0, 1, length)
    images = dimmed(shot(0, length), gains[::-1]) + dimmed(shot(1, length), gains)
    (cut,) = cuts(tmp_path, images)
    assert length < cut <= length + 1 + length / 10


def test_black_level_0_turns_fades_off(tmp_path):
    assert cuts(tmp_path, dimmed(shot(0, 60), np.linspace(0, 1, 60)), black_level=0) == []


def test_a_flash_is_no_cut(tmp_path):
    assert cuts(tmp_path, dimmed(shot(0, 9), [0.6] * 4 + [1.2] + [0.6] * 4)) == []


def test_region(tmp_path):
    images = [np.hstack(pair) for pair in zip(shot(0, 10), shot(1, 5) + shot(2, 5), strict=True)]
    assert cuts(tmp_path, images, region=(0, 0, 320, 180)) == []
    assert cuts(tmp_path, images, region=(320, 0, 320, 180)) == [5]


def test_the_running_count_of_cuts_lists_the_shots(tmp_path):
    path = write_clip(tmp_path / "clip.mp4", images=shot(0, 5) + shot(1, 7), options=FAST)
    shots = dv.intervals(dv.analyze(path, dv.Scenes()).compute().scene_cut.cumsum())
    assert shots[["first_frame", "last_frame"]].to_numpy().tolist() == [[0, 4], [5, 11]]
