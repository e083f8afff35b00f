"""Pass frames through one filter after another."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any

import av
import numpy as np

from daskvid.analyzers.crew import Crew, blame
from daskvid.analyzers.protocol import Analyzer
from daskvid.media.frame import Frame


class Filter:
    """A built-in filter, which sees the frames as a stream.

    Attributes
    ----------
    before, after
        How many neighbouring frames a picture depends on.
    conceals
        Whether the output must carry none of the source's metadata.
    """

    before = after = 0
    conceals = False
    resources: Mapping[str, float] = MappingProxyType({})

    def apply(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Yield each frame, showing its new picture."""
        raise NotImplementedError


type FilterLike = Filter | Analyzer | Callable[[Frame], Any]


class _UsersFilter(Filter):
    """A function or an `Analyzer` whose result is an image."""

    def __init__(self, analyzer: Analyzer | Callable[[Frame], Any]) -> None:
        self.crew = Crew([analyzer])
        self.before, self.resources = self.crew.context, self.crew.resources

    def apply(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        for analyzer, frame, value in self.crew.run(frames):
            try:
                image = _as_image(value)
            except TypeError as error:
                blame(error, analyzer.name, [frame])
                raise
            yield frame.showing(image)


def _as_image(value: Any) -> Any:
    if isinstance(value, av.VideoFrame):
        value = value.to_ndarray(format="rgb24")
    elif isinstance(value, Frame):
        value = value.rgb
    elif hasattr(value, "getpixel"):  # Pillow's, whose modes needn't be RGB.
        value = value.convert("RGB")
    image = np.asarray(value)
    if (
        image.dtype != np.uint8
        or not image.size
        or image.shape[2:] not in ((), (3,))
        or image.ndim < 2
    ):
        given = f"{image.dtype} of shape {image.shape}" if image.ndim else type(value).__name__
        raise TypeError(
            "A filter must return a uint8 image, as (height, width, 3) RGB or (height, width) "
            f"gray, not {given}"
        )
    return image


class Chain(Filter):
    """Several filters as one. Each sees the picture that the one before it gave."""

    def __init__(self, filters: Iterable[FilterLike]) -> None:
        self.filters = tuple(map(_as_filter, filters))
        self.before = sum(each.before for each in self.filters)
        self.after = sum(each.after for each in self.filters)
        self.conceals = any(each.conceals for each in self.filters)
        self.resources = dict(sorted(i for each in self.filters for i in each.resources.items()))

    def apply(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        for each in self.filters:
            frames = each.apply(frames)
        return iter(frames)


def _as_filter(candidate: FilterLike) -> Filter:
    if isinstance(candidate, Filter):
        return candidate
    if isinstance(candidate, type):
        raise TypeError(f"Pass {candidate.__name__}(), not the class {candidate.__name__}")
    if not (isinstance(candidate, Analyzer) or callable(candidate)):
        raise TypeError(f"A filter is a function from a frame to an image, not {candidate!r:.80}")
    return _UsersFilter(candidate)
