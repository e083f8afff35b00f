"""Look at a frame at a smaller size, and map what is found there back."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from daskvid.media.frame import Frame
from daskvid.media.pixels import Image

#: The longer side of a thumbnail. Analyzers that agree on it share one conversion a frame.
THUMBNAIL_SIDE = 160


def reduced_size(frame: Frame, side: int) -> tuple[int, int]:
    """Return the frame's size, shrunk if need be until neither side is longer than `side`."""
    width, height = frame.size
    longer = max(width, height, side)
    return max(1, width * side // longer), max(1, height * side // longer)


def thumbnails(frame: Frame, side: int = THUMBNAIL_SIDE) -> list[Image]:
    """Return the frame and its earlier ones, newest first, in grey and all at one small size."""
    width, height = reduced_size(frame, side)
    frames = (frame, *reversed(frame.earlier))
    return [each.image(width=width, height=height, format="gray") for each in frames]


def boxes_in_frame(boxes: ArrayLike, image: Image, part: Frame) -> NDArray[np.float64]:
    """Return boxes that were found in `image`, a scaled `part`, in pixels of the whole frame."""
    across, down = part.size[0] / image.shape[1], part.size[1] / image.shape[0]
    return np.add(np.multiply(boxes, (across, down, across, down)), (*part.origin, 0, 0))
