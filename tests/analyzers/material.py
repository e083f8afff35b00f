"""Pictures, sound and FFmpeg's own detectors, for the tests of the built-in analyzers."""

import av
import cv2
import numpy as np

from tests.clips import MEDIA

FOOTAGE = MEDIA / "footage"
FPS, SAMPLE_RATE = 25, 48000
FAST = {"preset": "ultrafast", "crf": "14"}


def shot(seed, frames, size=(320, 180), speed=2):
    """Return RGB frames that pan, `speed` pixels a frame, over a pile of sharp-edged discs."""
    width, height = size
    random = np.random.default_rng(seed)
    world = np.full((height, width + speed * frames, 3), 120, np.uint8)
    for _ in range(world.shape[1]):
        x, y, radius = random.integers((0, 0, 4), (world.shape[1], height, 30)).tolist()
        cv2.circle(world, (x, y), radius, random.integers(30, 230, 3).tolist(), cv2.FILLED)
    return [world[:, speed * i : speed * i + width].copy() for i in range(frames)]


def flagged(values):
    return values.frame[values].values.tolist()


def write_tracks(path, tracks, frames):
    """Write a clip with a lossless mono track for each array of samples."""
    with av.open(path, "w") as container:
        video = container.add_stream("libx264", FPS, width=64, height=48, options={"g": "10"})
        sounds = [container.add_stream("pcm_f32le", SAMPLE_RATE, layout="mono") for _ in tracks]
        step = SAMPLE_RATE // FPS
        for number, image in enumerate(shot(0, frames, (64, 48))):
            container.mux(video.encode(av.VideoFrame.from_ndarray(image)))
            for sound, samples in zip(sounds, tracks, strict=True):
                chunk = np.float32(samples[None, number * step : (number + 1) * step])
                frame = av.AudioFrame.from_ndarray(chunk, "flt", "mono")
                frame.sample_rate, frame.pts = SAMPLE_RATE, number * step
                container.mux(sound.encode(frame))
        container.mux(video.encode())
    return path


def ffmpeg_spans(path, filter, options, *, track=None):
    """Return the ``(start, stop)`` of each span that one of FFmpeg's detectors reports."""
    with av.open(path) as container:
        graph = av.filter.Graph()
        if track is None:
            stream = container.streams.video[0]
            source, sink = graph.add_buffer(template=stream), graph.add("buffersink")
        else:
            stream = container.streams.audio[track]
            source, sink = graph.add_abuffer(template=stream), graph.add("abuffersink")
        graph.link_nodes(source, graph.add(filter, options), sink).configure()
        times = []
        for frame in container.decode(stream):
            graph.push(frame)
            notes = graph.pull().metadata
            times += [float(notes[key]) for key in notes if key.endswith(("_start", "_end"))]
    return np.reshape(sorted(times), (-1, 2))
