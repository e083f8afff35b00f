import numpy as np
import pytest
import xarray as xr

import daskvid as dv
from tests.analyzers.material import FPS, SAMPLE_RATE, ffmpeg_spans, write_tracks


def hum(amplitude, *quiet):
    """Return four seconds of a sine, turned down to -66 dB in each ``(start, stop)``."""
    time = np.arange(4 * SAMPLE_RATE) / SAMPLE_RATE
    gain = np.full_like(time, amplitude)
    for start, stop in quiet:
        gain[(start <= time) & (time < stop)] = 0.0005
    return gain * np.sin(2 * np.pi * 500 * time)


@pytest.fixture(scope="module")
def tape(tmp_path_factory):
    tracks = [hum(0.5, (0.5, 1.3), (2.21, 3.07)), hum(0.002, (1, 2))]
    return write_tracks(tmp_path_factory.mktemp("tape") / "tape.mov", tracks, 100)


@pytest.mark.parametrize(("track", "count"), [(0, 2), (1, 1)])
def test_silence_agrees_with_silencedetect(tape, track, count):
    expected = ffmpeg_spans(tape, "silencedetect", "d=0.5", track=track)
    assert len(expected) == count
    ds = dv.analyze(tape, dv.Loudness()).compute()
    found = dv.intervals(ds.loudness_silent.isel(track=track))
    np.testing.assert_allclose(found[["start", "stop"]], expected, atol=1 / FPS)


def test_levels_of_a_sine(tape):
    ds = dv.analyze(tape, dv.Loudness(silence="-50 dBFS"), every="0.4s").compute()
    assert ds.loudness_level.dims == ("frame", "track")
    peaks = 20 * np.log10([0.5, 0.002])
    np.testing.assert_allclose(ds.loudness_peak[0], peaks, atol=0.01)
    np.testing.assert_allclose(ds.loudness_level[0], peaks - 10 * np.log10(2), atol=0.01)
    assert ds.loudness_silent[0].values.tolist() == [False, True]


def test_digital_silence_is_finite(tmp_path):
    ds = dv.analyze(write_tracks(tmp_path / "mute.mov", [hum(0)], 5), dv.Loudness()).compute()
    assert (ds.loudness_level == -150).all()
    assert ds.loudness_silent.all()


def test_a_track_that_cannot_be_decoded_is_not_measured(tmp_path):
    path = write_tracks(tmp_path / "phone.mov", [hum(0.5)] * 2, 5)
    before, box, last_track = path.read_bytes().rpartition(b"stsd")
    path.write_bytes(before + box + last_track.replace(b"fl32", b"apac"))
    ds = dv.analyze(path, dv.Loudness()).compute()
    assert ds.loudness_level.notnull().values.tolist() == [[True, False]] * 5


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    for count in range(3):
        write_tracks(folder / f"{count}.mov", [hum(0.5)] * count, 10)
    return folder


def test_files_with_different_numbers_of_tracks(archive):
    tree = dv.analyze(archive, dv.Loudness()).compute()
    measured = [node.loudness_level[0].notnull().values.tolist() for node in tree.leaves]
    assert measured == [[False], [True], [True, True]]
    assert not any(node.loudness_silent.any() for node in tree.leaves)


@pytest.mark.parametrize("tracks", [None, 1, 3])
def test_such_an_archive_survives_parquet(archive, tmp_path, tracks):
    job = dv.analyze(archive, dv.Loudness(tracks=tracks))
    job.to_parquet(tmp_path / "out")
    xr.testing.assert_identical(dv.read(tmp_path / "out"), job.compute())


def test_alone_it_decodes_no_picture_and_gives_the_same_rows(clip, monkeypatch):
    full = dv.analyze(clip, dv.Loudness(), dv.Scenes(), every=3).compute()
    monkeypatch.setattr("daskvid.media.frame.decode", None)
    alone = dv.analyze(clip, dv.Loudness(), every=3, split=3000).compute()
    assert alone.equals(full.drop_vars(["scene_cut", "scene_score"]))
