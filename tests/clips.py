"""Make small clips with PyAV, and decode them the plain way."""

import zlib
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

MEDIA = Path(__file__).parents[2] / "shared" / "media"
needs_media = pytest.mark.skipif(not MEDIA.is_dir(), reason="the public test media are absent")

QUIET = {"libx265": {"x265-params": "log-level=none:pools=none"}}


def picture(number, size=(96, 64)):
    """Return an RGB picture that drifts, so that no two frames are alike."""
    y, x = np.mgrid[: size[1], : size[0]]
    channels = (x * 3 + number * 5, y * 4 + number * 3, (x + number * 2) // 8 % 2 * 160 + y)
    image = np.stack(channels, axis=-1).astype(np.uint8)
    left = number * 3 % (size[0] - 12)
    image[20:32, left : left + 12] = np.random.default_rng(number).integers(0, 256, (12, 12, 3))
    return image


def tone(samples, rate, channels=2):
    """Return a rising tone as ``(channel, sample)``, different in each channel."""
    t = np.arange(samples) / rate
    waves = [0.4 * np.sin(2 * np.pi * (220 * (1 + i) + 90 * t) * t) for i in range(channels)]
    return np.array(waves, dtype=np.float32)


def write_clip(
    path,
    codec="libx264",
    *,
    frames=60,
    size=(96, 64),
    rate=25,
    gop=12,
    options=None,
    pix_fmt="yuv420p",
    images=None,
    ticks=None,
    audio=None,
    sample_rate=48000,
    format=None,
    container_options=None,
    prepare=None,
):
    """Write a clip and return its path.

    `images` are RGB arrays, `ticks` each frame's time in units of ``1 / rate``, `audio` a codec's
    name, and `prepare` a function of the video stream. With `codec` None there is only audio.
    """
    if images is None:
        images = [picture(number, size) for number in range(len(ticks) if ticks else frames)]
    ticks = ticks or range(len(images))
    with av.open(path, "w", format=format, container_options=container_options) as container:
        packets = []
        if codec:
            options = {"g": str(gop), **QUIET.get(codec, {}), **(options or {})}
            video = container.add_stream(codec, rate, options=options)
            video.cctx.height, video.cctx.width = images[0].shape[:2]
            video.cctx.pix_fmt, video.cctx.thread_count = pix_fmt, 1
            if prepare:
                prepare(video)
        sound = audio and container.add_stream(audio, sample_rate)
        container.start_encoding()
        if codec:
            for tick, image in zip(ticks, images, strict=True):
                frame = av.VideoFrame.from_ndarray(image)
                frame.pts, frame.time_base = tick, 1 / Fraction(rate)
                packets += video.encode(frame)
            packets += video.encode()
        if sound:
            samples = tone(round(sample_rate * (ticks[-1] + 1) / rate), sample_rate)
            for start in range(0, samples.shape[1], 1000):
                chunk = np.ascontiguousarray(samples[:, start : start + 1000])
                frame = av.AudioFrame.from_ndarray(chunk, "fltp", "stereo")
                frame.sample_rate, frame.pts = sample_rate, start
                packets += sound.encode(frame)
            packets += sound.encode()
        container.mux(
            sorted(packets, key=lambda p: (p.dts or 0) * p.time_base) if sound else packets
        )
    return path


def remux(source, path, *, change=None, **options):
    """Copy a clip's video packets, each through ``change(number, packet)``. None drops one."""
    with av.open(source) as old, av.open(path, "w", **options) as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for number, packet in enumerate(p for p in old.demux(video=0) if p.size):
            if packet := (change(number, packet) if change else packet):
                packet.stream = stream
                new.mux(packet)
    return path


def digest(picture):
    """Return a checksum of an ``av.VideoFrame``: of its size and every stored pixel."""
    format, crc = picture.format, zlib.crc32(f"{picture.width}x{picture.height}".encode())
    if not format.is_planar:
        return zlib.crc32(picture.to_ndarray(format="rgba").tobytes(), crc)
    for plane, component in zip(picture.planes, format.components, strict=False):
        rows = np.frombuffer(plane, np.uint8).reshape(plane.height, -1)
        crc = zlib.crc32(rows[:, : plane.width * -(-component.bits // 8)].tobytes(), crc)
    return crc


def checksum(frame):
    """An analyzer that identifies each frame's pixels."""
    return digest(frame.av)


def sequential(path, function=digest):
    """Return `function` of each frame of a plain sequential decode."""
    with av.open(path) as container:
        return [function(frame) for frame in container.decode(container.streams.best("video"))]
