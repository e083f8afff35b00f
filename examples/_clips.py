"""Write the clips that the examples run on when they are given no files."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

FPS, SAMPLE_RATE = 25, 48000
WIDTH, HEIGHT = 640, 360


def pan(photograph: np.ndarray, seconds: int) -> list[np.ndarray]:
    """Return frames that slide over a photograph, a pixel at a time."""
    wide = cv2.resize(photograph, (WIDTH + seconds * FPS, HEIGHT))
    return [wide[:, left : left + WIDTH].copy() for left in range(seconds * FPS)]


def write_clip(path: Path, pictures: Iterable[np.ndarray], sound: np.ndarray | None = None) -> Path:
    """Write RGB pictures, and mono samples if there are any."""
    with av.open(path, "w") as container:
        options = {"preset": "veryfast", "crf": "18", "g": str(FPS)}
        video = container.add_stream("libx264", FPS, width=WIDTH, height=HEIGHT, options=options)
        if sound is not None:
            audio = container.add_stream("flac", SAMPLE_RATE, layout="mono")
            samples = av.AudioFrame.from_ndarray(np.float32([sound]), "flt", "mono")
            samples.sample_rate, samples.pts = SAMPLE_RATE, 0
            samples.time_base = Fraction(1, SAMPLE_RATE)
            container.mux(audio.encode(samples) + audio.encode())
        for picture in pictures:
            container.mux(video.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(video.encode())
    return path
