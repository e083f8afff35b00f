"""A result's boxes, by frame, and drawn on a picture."""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple
from zlib import crc32

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from daskvid.results.dataset import BOX, detectors_of

#: Light colours that people with any common colour blindness tell apart (Paul Tol's "light").
COLOURS = ("#44BB99", "#EEDD88", "#FFAABB", "#99DDFF", "#EE8866", "#BBCC33", "#77AADD")
_CAPTION_CHARACTERS = 40
#: A box with no label gets no caption that is wider than this many times itself.
_CAPTION_OVERHANG = 1.5


class Box(NamedTuple):
    """One detection, in pixels of the upright, full-size frame. An absent score is NaN."""

    x: float
    y: float
    width: float
    height: float
    label: str = ""
    score: float = math.nan
    detector: str = ""

    @property
    def caption(self) -> str:
        words = " ".join((self.label or self.detector).split())
        if len(words) > _CAPTION_CHARACTERS:
            words = words[: _CAPTION_CHARACTERS - 3] + "..."
        return words if math.isnan(self.score) else f"{words} {self.score:.3g}".strip()


def boxes_by_frame(ds: xr.Dataset | xr.DataArray | xr.DataTree) -> dict[int, list[Box]]:
    """Return every detector's boxes by frame number. A frame with none is left out.

    The result may have been sliced, filtered with ``where`` or stripped of variables: a box
    counts if its four numbers are there, whatever ``*_count`` says.
    """
    ds = one_result(ds)
    found = defaultdict(list)
    for detector in detectors_of(ds):
        boxes = ds[f"{detector}_box"]
        boxes = boxes.sel(box=list(BOX)) if "box" in boxes.coords else boxes
        boxes = boxes.transpose(..., "box").compute()
        present = boxes.copy(data=np.isfinite(boxes.values)).all("box")
        numbers = _at(ds["frame"], present)
        labels = _at(ds.get(f"{detector}_label", xr.DataArray("")), present)
        scores = _at(ds.get(f"{detector}_score", xr.DataArray(math.nan)), present)
        for number, box, label, score in zip(
            numbers, boxes.values[present.values].tolist(), labels, scores, strict=True
        ):
            text = "" if label is None or label != label else str(label)  # `where` leaves NaN.
            found[int(number)].append(Box._make((*box, text, float(score), detector)))
    return dict(found)


def one_result(ds: xr.Dataset | xr.DataArray | xr.DataTree) -> xr.Dataset:
    """Return one file's result as a Dataset, however the user has cut it down."""
    if isinstance(ds, xr.DataTree):
        if "frame" not in ds.coords:
            example = next((leaf.path for leaf in ds.leaves), "a.mp4").lstrip("/")
            raise TypeError(f"This result holds many files: pick one, as in tree[{example!r}]")
        ds = ds.to_dataset()
    if isinstance(ds, xr.DataArray):
        ds = ds.to_dataset(name=ds.name or "values")
    if not isinstance(ds, xr.Dataset):
        raise TypeError(f"Expected the Dataset that a job's compute() returns, not {ds!r:.80}")
    if "frame" not in ds.coords:
        raise ValueError("This result has no 'frame' coordinate, so its frames are unknown")
    return ds


def _at(values: xr.DataArray, present: xr.DataArray) -> list:
    """Return the element of `values` that goes with each box that is `present`."""
    return values.variable.set_dims(present.sizes).values[present.values].tolist()


def draw_boxes(
    image: NDArray[np.uint8], boxes: Iterable[Box], scale: float = 1
) -> NDArray[np.uint8]:
    """Return a copy of an RGB image, with each box outlined and captioned.

    Parameters
    ----------
    image : array of shape (height, width, 3)
    boxes : iterable of Box
    scale : float
        The size of `image` over that of the frame in which the boxes were found.
    """
    picture = Image.fromarray(image)
    pen = ImageDraw.Draw(picture)
    line, letters = max(2, min(picture.size) // 270), font(max(11, min(picture.size) // 45))
    for box in boxes:
        left, right = sorted((box.x * scale, (box.x + box.width) * scale))
        top, bottom = sorted((box.y * scale, (box.y + box.height) * scale))
        if right < 0 or bottom < 0 or left >= picture.width or top >= picture.height:
            continue
        colour = COLOURS[crc32(box.detector.encode()) % len(COLOURS)]
        outline = np.clip((left, top, right, bottom), -line, max(picture.size) + line)
        pen.rectangle(outline.tolist(), outline=colour, width=line)
        caption = box.caption
        _, _, width, height = pen.textbbox((2 * line, line), caption, letters)
        if caption and (box.label or width <= _CAPTION_OVERHANG * (right - left)):
            x, y = max(0, min(left, picture.width - width)), max(0, top - height)
            pen.rectangle((x, y, x + width, y + height), colour)
            pen.text((x + line, y), caption, "black", letters)
    return np.array(picture)


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Return the font that comes with Pillow, which looks the same on every worker."""
    return ImageFont.load_default(size)
