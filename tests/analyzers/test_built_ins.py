"""What holds for all the light analyzers."""

import numpy as np
import pytest
import xarray as xr

import daskvid as dv
from tests.analyzers.material import FAST, flagged, shot
from tests.clips import write_clip


def analyze(source, **options):
    return dv.analyze(source, dv.Scenes(), dv.Motion(), dv.Quality(), dv.Loudness(), **options)


@pytest.fixture(scope="module")
def programme(tmp_path_factory):
    """A cut, a fade and a freeze, each of them across the start of a GOP."""
    fade = [np.uint8(image * (i / 12)) for i, image in enumerate(shot(2, 12))]
    images = shot(0, 12) + shot(1, 11) + fade + fade[-1:] * 15
    path = tmp_path_factory.mktemp("programme") / "programme.mkv"
    return write_clip(path, images=images, options=FAST, gop=6, audio="flac")


@pytest.mark.parametrize("every", [1, 5, "keyframe"])
def test_results_do_not_depend_on_the_split(programme, every):
    whole = analyze(programme, every=every, split="file").compute()
    pieces = analyze(programme, every=every, split="10kB")
    assert len(pieces.to_delayed()) > 5
    assert whole.scene_cut.any()
    xr.testing.assert_identical(pieces.compute(), whole)


def test_on_a_cluster(programme, client):
    local = analyze(programme).compute(scheduler="sync")
    xr.testing.assert_identical(analyze(programme, split="10kB").compute(), local)


def test_a_change_of_size_is_no_change_of_picture(tmp_path):
    large = shot(0, 1, (640, 360))[0]
    small = large.reshape(180, 2, 320, 2, 3).mean(axis=(1, 3)).astype(np.uint8)
    parts = [
        write_clip(tmp_path / f"{i}.ts", images=[image] * 5, options=FAST)
        for i, image in enumerate([large, small, shot(1, 1, (64, 96))[0]])
    ]
    (joined := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    ds = analyze(joined).compute()
    assert flagged(ds.scene_cut) == flagged(ds.motion_count > 0) == [10]


@pytest.mark.parametrize("size", [(1, 1), (2, 2), (3, 7), (400, 1), (1, 400), (13, 6)])
@pytest.mark.parametrize("pix_fmt", ["yuv444p", "bgr0"])
def test_tiny_frames(tmp_path, size, pix_fmt):
    images = [np.full((size[1], size[0], 3), level, np.uint8) for level in (0, 0, 200)]
    path = write_clip(tmp_path / "tiny.nut", "rawvideo", images=images, pix_fmt=pix_fmt)
    ds = analyze(path).compute()
    assert flagged(ds.scene_cut) == flagged(ds.motion_share == 1) == [2]
    assert (flagged(ds.quality_black), flagged(ds.quality_frozen)) == ([0, 1], [1])


@pytest.mark.parametrize(
    ("analyzer", "setting", "value"),
    [
        (dv.Scenes, "threshold", 27),
        (dv.Scenes, "region", (1, 2, 3)),
        (dv.Motion, "threshold", 0.5),
        (dv.Motion, "min_share", "120%"),
        (dv.Motion, "resolution", True),
        (dv.Quality, "min_darkness", 98),
        (dv.Quality, "max_blur", float("nan")),
        (dv.Loudness, "silence", 0.001),
        (dv.Loudness, "tracks", 0),
        (dv.Text, "min_score", None),
    ],
)
def test_bad_settings_are_refused_by_name(analyzer, setting, value):
    with pytest.raises(ValueError, match=f"^{setting} .*must be"):
        analyzer(**{setting: value})
