"""What must hold for every file that `transform` writes."""

import av
import numpy as np

import daskvid as dv


def decoded(path):
    """Return each frame's time, from a plain decode that stops at any error."""
    with av.open(path) as container:
        video = container.streams.video[0]
        video.cctx.options = {"err_detect": "explode"}
        times = []
        for packet in container.demux():
            for frame in packet.decode() if packet.stream.type in ("video", "audio") else ():
                assert not frame.is_corrupt
                times += [frame.time] if packet.stream is video else []
        return np.array(times)


def psnr(a, b):
    return 10 * np.log10(255**2 / max(1e-9, np.mean((a.astype(float) - b) ** 2)))


def sound(path, track=0):
    """Return the first channel of a track, and when it starts if counted back from its end."""
    with av.open(path) as container:
        frames = list(container.decode(audio=track))
    resampler = av.AudioResampler("fltp")
    samples = [part.to_ndarray()[0] for frame in frames for part in resampler.resample(frame)]
    with av.open(path) as container:
        first = next(container.decode(container.streams.best("video"))).time or 0
    rate, before_last = frames[0].sample_rate, sum(frame.samples for frame in frames[:-1])
    return np.concatenate(samples), frames[-1].time - first - before_last / rate, rate


def lag(source, copy, offset=0.0, track=0):
    """Return by how many seconds the copy's last sound is late, against the source's."""
    (a, a_start, rate), (b, b_start, b_rate) = sound(source, track), sound(copy, track)
    b = np.interp(np.arange(len(b) * rate // b_rate) / rate, np.arange(len(b)) / b_rate, b)
    stop = min(len(b), len(a) - round((offset + b_start - a_start) * rate)) - rate // 20
    start = max(0, stop - rate // 2)
    piece = b[start:stop]
    expected = start + round((offset + b_start - a_start) * rate)
    if stop <= 0 or np.abs(piece).max() < 1e-3:  # Silence: only its end can be compared.
        return (b_start + offset + len(b) / rate) - (a_start + len(a) / rate)
    first = max(0, expected - rate // 4)
    around = a[first : expected + len(piece) + rate // 4]
    energy = np.convolve(around**2, np.ones(len(piece)), "valid")
    distance = energy - 2 * np.correlate(around, piece, "valid")
    # A steady tone matches at every period, so take the nearest match that is as good.
    near = np.flatnonzero(distance <= distance.min() + 0.02 * np.sum(piece**2)) + first
    return (expected - near[np.abs(near - expected).argmin()]) / rate


def assert_like_source(source, copy):
    video = dv.open(source)
    times = decoded(copy)
    wanted = dv.analyze(source, lambda frame: 0).compute().time.values
    np.testing.assert_allclose(times - times[0], wanted, atol=0.0011)
    with av.open(source) as old, av.open(copy) as new:
        tracks = len(new.streams.audio)
        assert tracks == len(old.streams.audio)
    for track in range(tracks):
        assert abs(lag(source, copy, track=track)) < min(0.01, 1 / video.fps)
