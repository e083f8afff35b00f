"""The frame that an analyzer sees."""

import copy
import io
from collections.abc import Iterator, Sequence
from typing import Any

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from daskvid.media import pixels
from daskvid.media.audio import Soundtrack
from daskvid.media.decode import Picture, decode, outline
from daskvid.media.pixels import Image
from daskvid.media.region import Region, checked_region
from daskvid.media.sidecar import Sidecar
from daskvid.media.timeline import Numbers

_NOTEBOOK_PIXELS = 960


class Frame:
    """One frame of a video. Its pixels and sound are converted on first use.

    Arrays are read-only, since every analyzer of a job shares them: copy one to draw on it.

    Attributes
    ----------
    number : int
        The 0-based position in a sequential decode's output.
    time : float
        Seconds since the first frame.
    duration : float
        Seconds that this frame stands for. Under sampling, that is up to the next selected one.
    keyframe, damaged : bool
    av : av.VideoFrame
        The decoded picture, as stored.
    earlier : tuple of Frame
        The selected frames before this one, oldest first, up to the analyzer's `context`.
    origin : tuple of int
        Where a `crop` lies in the whole frame.
    """

    earlier: tuple[Frame, ...] = ()
    #: Whether it is read only as a neighbour of the frames that are written.
    is_margin = False
    _region: Region | None = None

    def __init__(
        self, picture: Picture, time: float, duration: float, sidecar: Sidecar, sound: Soundtrack
    ) -> None:
        self.number, self.av, self.keyframe, self.damaged = picture
        self.time, self.duration = time, duration
        self._sidecar, self._sound, self.orientation = sidecar, sound, sidecar.orientation
        self._images: dict[tuple[Any, ...], Image] = {}

    @property
    def source(self) -> str:
        """The file's path or URL."""
        return self._sidecar.source.name

    @property
    def size(self) -> tuple[int, int]:
        """The upright width and height."""
        if self._region:
            return self._region[2:]
        return self.orientation.turn_size(self.av.width, self.av.height)

    @property
    def origin(self) -> tuple[int, int]:
        return self._region[:2] if self._region else (0, 0)

    @property
    def rgb(self) -> Image:
        """``(height, width, 3)``: 8-bit, full range, upright, and tone-mapped if HDR."""
        return self.image()

    @property
    def bgr(self) -> Image:
        """As `rgb`, in OpenCV's channel order."""
        return self.image(format="bgr")

    @property
    def gray(self) -> Image:
        """``(height, width)``: the luma, as 8-bit full range."""
        return self.image(format="gray")

    def image(
        self, *, width: int | None = None, height: int | None = None, format: str = "rgb"
    ) -> Image:
        """Scale and convert in one step.

        Parameters
        ----------
        width, height : int, optional
            The upright size. With only one of them, the other keeps the shape.
        format : {"rgb", "bgr", "gray"}
        """
        size = fit_size(self.size, width, height)
        key = (size, checked_format(format), self._region)
        if (image := self._images.get(key)) is None:
            image = self._images[key] = self._convert(*key)
            image.flags.writeable = False
        return image

    def _convert(self, size: tuple[int, int], format: str, region: Region | None) -> Image:
        orientation = self.orientation
        if not region:
            return orientation.turn(pixels.convert(self.av, *orientation.turn_size(*size), format))
        x, y, width, height = region
        whole = self._with(_region=None).image(format=format)
        return np.ascontiguousarray(pixels.resize(whole[y : y + height, x : x + width], *size))

    def crop(self, region: Sequence[float] | None) -> Frame:
        """Return the part ``(x, y, width, height)`` of this frame, or all of it for None."""
        if (checked := checked_region(region)) is None:
            return self
        (x, y, width, height), (left, top), (columns, rows) = checked, self.origin, self.size
        if x >= columns or y >= rows:
            raise ValueError(f"region {checked} lies outside the {columns}x{rows} frame")
        inside = (left + x, top + y, min(width, columns - x), min(height, rows - y))
        return self._with(_region=inside, earlier=tuple(f.crop(region) for f in self.earlier))

    def after(self, earlier: Sequence[Frame]) -> Frame:
        """Return this frame with `earlier` as its context."""
        return self._with(earlier=tuple(earlier))

    def showing(self, picture: Image | av.VideoFrame) -> Frame:
        """Return this frame with another picture: upright RGB or gray, or one as stored."""
        if isinstance(picture, av.VideoFrame):
            return self._with(av=picture, _images={}, earlier=())
        rgb = cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB) if picture.ndim == 2 else picture.copy()
        stored = av.VideoFrame.from_numpy_buffer(np.asarray(rgb, np.uint8))
        return self._with(av=stored, _images={}, earlier=(), orientation=pixels.Orientation())

    def _with(self, **changes: Any) -> Frame:
        twin = copy.copy(self)  # It shares the converted images.
        vars(twin).update(changes)
        return twin

    @property
    def audio(self) -> NDArray[np.float32]:
        """``(sample, channel)``: what the first audio track plays during `duration`."""
        return self.audio_track(0)

    @property
    def audio_tracks(self) -> int:
        """How many audio tracks the file has."""
        return self._sidecar.audio_tracks

    def sample_rate(self, track: int = 0) -> int:
        """Return an audio track's samples per second."""
        return self._sound.index(track).rate

    def audio_track(self, track: int) -> NDArray[np.float32]:
        """As `audio`, for any track. It is silence where the track has ended or not begun."""
        start = self._sidecar.timeline.origin + self.time
        return self._sound.between(track, start, start + self.duration)

    def __repr__(self) -> str:
        width, height = self.size
        flags = ", damaged" if self.damaged else ""
        return f"Frame({self.number} at {self.time:.3f} s, {width}x{height}{flags})"

    def _repr_png_(self) -> bytes:
        """The picture that Jupyter shows, no more than 960 pixels a side."""
        import PIL.Image

        picture, file = PIL.Image.fromarray(self.rgb), io.BytesIO()
        picture.thumbnail((_NOTEBOOK_PIXELS, _NOTEBOOK_PIXELS))
        picture.save(file, "png")
        return file.getvalue()


class _Unseen(Frame):
    """A frame of a job that decodes no pictures."""

    @property
    def av(self) -> Any:
        raise RuntimeError("An analyzer with uses_pixels = False can't look at a picture")

    @av.setter
    def av(self, picture: None) -> None:
        pass


def checked_format(format: str) -> str:
    name = format if format in pixels.FORMATS else str(format).strip().lower().removesuffix("24")
    if name not in pixels.FORMATS:
        raise ValueError(f"format must be 'rgb', 'bgr' or 'gray', not {format!r}")
    return name


def fit_size(size: tuple[int, int], width: int | None, height: int | None) -> tuple[int, int]:
    """Complete a wanted `width` and `height` from the shape of `size`."""
    if width is None and height is None:
        return size
    for name, value in (("width", width), ("height", height)):
        if value is not None and not (isinstance(value, int | np.integer) and 0 < value <= 2**15):
            raise ValueError(
                f"{name} must be a whole number of pixels from 1 to 32768, not {value!r}"
            )
    return (
        int(width or max(1, round(size[0] * (height or 0) / size[1]))),
        int(height or max(1, round(size[1] * (width or 0) / size[0]))),
    )


def read_frames(
    sidecar: Sidecar,
    numbers: Numbers,
    durations: NDArray[np.float64] | None = None,
    *,
    threads: int = 1,
    uses_pixels: bool = True,
) -> Iterator[Frame]:
    """Stream the frames `numbers`, which ascend. By default each stands for its own duration."""
    edges = sidecar.timeline.edges
    if durations is None:
        durations = edges[numbers + 1] - edges[numbers]
    kind = Frame if uses_pixels else _Unseen
    pictures = (
        decode(sidecar, numbers, threads=threads) if uses_pixels else outline(sidecar, numbers)
    )
    with Soundtrack(sidecar.source) as sound:
        for i, picture in enumerate(pictures):
            yield kind(picture, edges.item(picture.number), durations.item(i), sidecar, sound)
