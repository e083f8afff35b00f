import av
import numpy as np
import pytest

import daskvid as dv
from daskvid.engine import arrays
from daskvid.media import sidecar
from tests.clips import MEDIA, needs_media, tone, write_clip

#: These decoders draw on noise or state from all earlier packets, so a later start is only close.
INEXACT = ("aac", "libopus", "opus", "mp2", "wmav2")


def sequential_audio(path, track=0):
    with av.open(path) as container:
        stream = container.streams.audio[track]
        if "ac3" in stream.cctx.name:
            stream.cctx.options = {"cons_noisegen": "1"}
        resampler = av.AudioResampler("flt")
        frames = [out for frame in container.decode(stream) for out in resampler.resample(frame)]
        samples = [frame.to_ndarray().reshape(frame.samples, -1) for frame in frames]
        return np.concatenate(samples), stream.cctx.name


def assert_same_audio(path, track=0):
    expected, codec = sequential_audio(path, track)
    audio = dv.open(path).audio(track)
    assert audio.dims == ("sample", "channel")
    assert audio.shape == expected.shape
    if codec in INEXACT:
        error = audio.values - expected
        assert (error**2).mean() <= 0.05 * (expected**2).mean()
    else:
        np.testing.assert_array_equal(audio, expected)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(arrays, "AUDIO_CHUNK_SAMPLES", 50_001)


@pytest.mark.parametrize(
    ("name", "video", "audio"),
    [
        ("a.mp4", "libx264", "aac"),
        ("a.mov", "libx264", "pcm_s24le"),
        ("a.mkv", "libx264", "aac"),
        ("a.mkv", "libx264", "flac"),
        ("a.mkv", "libx264", "ac3"),
        ("a.webm", "libvpx", "libopus"),
        ("a.ts", "libx264", "mp2"),
        ("a.vob", "mpeg2video", "ac3"),
        ("a.avi", "mpeg4", "libmp3lame"),
        ("a.mxf", "mpeg2video", "pcm_s16le"),
        ("a.wav", None, "pcm_s16le"),
        ("a.wav", None, "adpcm_ms"),
        ("a.mp3", None, "libmp3lame"),
        ("a.m4a", None, "aac"),
        ("a.m4a", None, "alac"),
        ("a.flac", None, "flac"),
        ("a.ogg", None, "libopus"),
    ],
)
def test_samples_are_those_of_a_sequential_decode(tmp_path, name, video, audio):
    assert_same_audio(write_clip(tmp_path / name, video, frames=125, audio=audio))


@pytest.mark.parametrize(("suffix", "codec"), [("mp4", "aac"), ("mkv", "libopus"), ("ts", "mp2")])
def test_samples_do_not_depend_on_where_reading_starts(tmp_path, monkeypatch, suffix, codec):
    video = dv.open(write_clip(tmp_path / f"a.{suffix}", frames=300, audio=codec))
    in_pieces = video.audio().values
    monkeypatch.setattr(arrays, "AUDIO_CHUNK_SAMPLES", 2**30)
    np.testing.assert_array_equal(video.audio(), in_pieces)


def real_files_with_audio():
    for path in sorted(MEDIA.glob("fo*/*.*")):
        if path.suffix not in (".csv", ".txt") and "uuid" not in path.name:
            with av.open(path) as container:
                if container.streams.audio:
                    yield path


@needs_media
@pytest.mark.parametrize("small_bytes", [0, 2**30])
def test_real_files(monkeypatch, tmp_path, small_bytes):
    monkeypatch.setattr(sidecar, "SMALL_BYTES", small_bytes)
    monkeypatch.setenv("DASKVID_CACHE", str(tmp_path))
    for path in real_files_with_audio():
        print(path)
        assert_same_audio(path)


@pytest.mark.parametrize("every", [1, 7])
def test_frames_share_out_the_sound_with_no_gap(tmp_path, every):
    path = write_clip(tmp_path / "a.mov", rate=30, audio="pcm_s16le", sample_rate=44100)
    heard = {}

    def listen(frame):
        heard[frame.number] = frame.audio
        return frame.sample_rate()

    assert (dv.analyze(path, listen, every=every, split="2kB").compute().listen == 44100).all()
    joined = np.concatenate([heard[number] for number in sorted(heard)])
    np.testing.assert_array_equal(joined, sequential_audio(path)[0])


@pytest.mark.parametrize(("suffix", "codec"), [("mp4", "aac"), ("mkv", "libopus"), ("ts", "aac")])
def test_a_frames_sound_is_in_step_with_its_picture(tmp_path, suffix, codec):
    path = write_clip(tmp_path / f"a.{suffix}", audio=codec)
    heard, played = dv.open(path)[50].audio[:, 0], tone(3 * 48000, 48000)[0]
    lags = range(50 * 1920 - 60, 50 * 1920 + 60)  # Matroska rounds times to the millisecond.
    assert min(np.abs(heard - played[lag : lag + 1920]).mean() for lag in lags) < 0.01


def test_missing_audio_is_named(tmp_path, clip):
    with pytest.raises(dv.VideoError, match="silent.mp4 has no audio"):
        dv.open(write_clip(tmp_path / "silent.mp4")).audio()
    with pytest.raises(dv.VideoError, match="no audio track 1: choose 0 to 0"):
        dv.open(clip).audio(track=1)
    with pytest.raises(dv.VideoError, match="only audio"):
        dv.open(write_clip(tmp_path / "song.flac", None, audio="flac"))[0]
