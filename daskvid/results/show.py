"""`show`: a picture of some frames with their boxes."""

import math
from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from PIL import Image, ImageDraw

from daskvid.media.frame import Frame, fit_size, read_frames
from daskvid.media.sidecar import Sidecar, load_sidecar
from daskvid.media.source import Location, Source
from daskvid.media.timeline import Numbers
from daskvid.plan.quantities import format_time
from daskvid.plan.selection import checked_numbers, whole_numbers
from daskvid.results.drawing import boxes_by_frame, draw_boxes, font, one_result

if TYPE_CHECKING:
    from daskvid.engine.video import Video

MAX_FRAMES = 100
_DEFAULT_FRAMES = 6
_SHEET_PIXELS = 1440
_CAPTION_HEIGHT, _MARGIN = 24, 4


def show(
    ds: xr.Dataset,
    frames: int | slice | Iterable[int] | None = None,
    *,
    width: int | None = None,
    columns: int | None = None,
    source: Location | Video | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Image.Image:
    """Return a picture of some frames, with every detector's boxes.

    Parameters
    ----------
    ds : xarray.Dataset
        One file's result, or any part of it.
    frames : int, list of int or slice, optional
        Up to 100 frame numbers. A slice takes only frames that `ds` has. The default is six from
        all through `ds`, preferring those in which something was found.
    width : int, optional
        Of each frame, in pixels. By default the whole picture is up to about 1440 wide.
    columns : int, optional
        How many frames go side by side.
    source : path, URL or Video, optional
        The video, if it has moved or its URL needs credentials. The default is ``ds.source``.
    storage_options : mapping, optional
        For fsspec.

    Returns
    -------
    PIL.Image.Image
        Jupyter displays it, and its ``save`` writes it.

    Examples
    --------
    >>> show(ds, frames=[10, 250]).save("faces.jpg")  # doctest: +SKIP
    """
    ds = _by_frame(one_result(ds))
    sidecar = sidecar_of(ds, source, storage_options)
    numbers = _chosen(ds, frames, sidecar)
    if columns is not None and not (isinstance(columns, Integral) and columns > 0):
        raise ValueError(f"columns must be a whole number from 1, not {columns!r}")
    columns = min(len(numbers), columns or max(3, math.isqrt(len(numbers))))
    size = (sidecar.width, sidecar.height)
    if width is None:
        width = max(1, round(size[0] * min(1, _SHEET_PIXELS / columns / max(size))))
    width, height = fit_size(size, width, None)

    cell = (width + _MARGIN, height + _CAPTION_HEIGHT)
    rows = math.ceil(len(numbers) / columns)
    sheet = Image.new("RGB", (columns * cell[0] - _MARGIN, rows * cell[1]), "#1c1c1e")
    for frame, picture in boxed_frames(ds, np.unique(numbers), sidecar, (width, height)):
        notes = [f"frame {frame.number}", format_time(frame.time)]
        notes += ["damaged"] * bool(frame.damaged) + ["not analysed"] * (
            frame.number not in ds["frame"]
        )
        tile = picture.crop((0, 0, width, cell[1]))
        ImageDraw.Draw(tile).text((_MARGIN, height + _MARGIN), "   ".join(notes), "white", font(13))
        for place in np.flatnonzero(numbers == frame.number).tolist():
            sheet.paste(tile, (place % columns * cell[0], place // columns * cell[1]))
    return sheet


def sidecar_of(
    ds: xr.Dataset,
    source: Location | Video | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Sidecar:
    """Return the index of the video that `ds` describes."""
    where: Any = ds.attrs.get("source") if source is None else source
    if where is None:
        raise ValueError("This result no longer names its video: pass source=")
    if hasattr(where, "_sidecar"):
        return where._sidecar
    stream = ds.attrs.get("stream")
    return load_sidecar(Source.find(where, storage_options), stream and int(stream))


def boxed_frames(
    ds: xr.Dataset, numbers: Numbers, sidecar: Sidecar, size: tuple[int, int]
) -> Iterator[tuple[Frame, Image.Image]]:
    """Yield the frames `numbers`, which ascend, each as a picture that fits in `size`."""
    boxes = boxes_by_frame(ds.isel(frame=np.isin(ds["frame"], numbers)))
    for frame in read_frames(sidecar, checked_numbers(numbers, sidecar)):
        scale = min(size[0] / frame.size[0], size[1] / frame.size[1])
        width, height = (max(1, round(side * scale)) for side in frame.size)
        image = frame.image(width=width, height=height)
        yield frame, Image.fromarray(draw_boxes(image, boxes.get(frame.number, ()), scale))


def telling_frames(ds: xr.Dataset, count: int) -> Numbers:
    """Return a frame from each of `count` stretches: a middle one with the most kinds of find."""
    found = np.zeros(ds.sizes["frame"])
    for name, values in ds.data_vars.items():
        is_finding = values.dtype == bool or str(name).endswith("_count")
        if is_finding and name != "keyframe" and "frame" in values.dims:
            found += (values > 0).any([dim for dim in values.dims if dim != "frame"]).values
    chosen = []
    for rows in np.array_split(np.arange(len(found)), count):
        if len(rows):
            best = rows[found[rows] == found[rows].max()]
            chosen.append(best[len(best) // 2])
    return np.unique(ds["frame"].values[chosen]).astype(np.int64)


def _by_frame(ds: xr.Dataset) -> xr.Dataset:
    """Give ``frame`` back its dimension, which ``sel`` or ``swap_dims`` may have taken."""
    if "frame" in ds.dims:
        return ds
    return (
        ds.swap_dims({ds["frame"].dims[0]: "frame"})
        if ds["frame"].dims
        else ds.expand_dims("frame")
    )


def _chosen(ds: xr.Dataset, frames: Any, sidecar: Sidecar) -> Numbers:
    if frames is None:
        numbers = telling_frames(ds, _DEFAULT_FRAMES)
    elif isinstance(frames, slice):
        numbers = np.arange(*frames.indices(len(sidecar.timeline)))
        numbers = numbers[np.isin(numbers, ds["frame"])]
    else:
        numbers = whole_numbers(frames)
    if not 0 < len(numbers) <= MAX_FRAMES:
        raise ValueError(f"A picture takes 1 to {MAX_FRAMES} frames, not {len(numbers):,}")
    return checked_numbers(numbers, sidecar)
