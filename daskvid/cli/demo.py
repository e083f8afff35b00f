"""The clip that ``daskvid demo`` makes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

WIDTH, HEIGHT, RATE = 854, 480, 30


def demo_frames(count: int) -> Iterator[Any]:
    """Yield RGB frames in which NASA's portrait of Eileen Collins drifts over a launch pad."""
    import skimage.data

    background = cv2.resize(skimage.data.rocket(), (WIDTH, HEIGHT))
    portrait = skimage.data.astronaut()[:300, 80:380]
    for number in range(count):
        phase = 2 * np.pi * number / (4 * RATE)
        scale = 1.1 + 0.25 * np.sin(phase)
        x, y = 260 - 220 * np.cos(phase), 50 + 20 * np.sin(2 * phase)
        placing = np.array([[scale, 0, x], [0, scale, y]])
        yield cv2.warpAffine(
            portrait, placing, (WIDTH, HEIGHT), background.copy(), borderMode=cv2.BORDER_TRANSPARENT
        )


def write_demo_clip(path: Path, seconds: float = 3) -> None:
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", RATE, options={"preset": "veryfast", "g": "15"})
        stream.cctx.width, stream.cctx.height = WIDTH, HEIGHT
        for image in demo_frames(round(seconds * RATE)):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        container.mux(stream.encode())
