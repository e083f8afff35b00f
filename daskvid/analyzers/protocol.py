"""The protocol that every analyzer follows, the built-in ones too."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from daskvid.media.frame import Frame


class Analyzer:
    """Base class for an analyzer that needs more than a plain function of one frame.

    Override `process`, or `process_batch` and `batch_size`. A frame's result is a scalar, an
    array of fixed shape, `Detections`, or a dict of those. It is stored under `name`, and a dict's
    entries under ``{name}_{key}``, where the key ``""`` stands for `name` itself.

    Parameters
    ----------
    name : str, optional
        Names the result's variables. The default is the class's name in snake case.

    Attributes
    ----------
    batch_size : int
        The most frames that `process_batch` receives at once.
    context : int
        How many earlier selected frames each frame carries in `Frame.earlier`. They are the same
        however the video is split.
    cost : float
        Roughly how long a frame takes, as a multiple of decoding it. It only guides the splits.
    uses_pixels : bool
        If it is False for all of a job's analyzers, no picture is decoded. ``damaged`` then marks
        only what the container shows.
    resources : mapping
        Dask resources that each task holds, such as ``{"GPU": 0.25}``.
    revision : int
        Raise it when results change for a reason that a checkpoint can't see, such as new weights
        in a file of the same name.
    axes : mapping
        Names for the axes of array values, by dict key or `Detections` column, such as
        ``{"corners": ("corner", "xy")}``.
    """

    name: str = ""
    batch_size: int = 1
    context: int = 0
    cost: float = 1.0
    uses_pixels: bool = True
    revision: int = 1
    resources: Mapping[str, float] = MappingProxyType({})
    axes: Mapping[str, tuple[str, ...]] = MappingProxyType({})

    def __init__(self, *, name: str | None = None) -> None:
        if name is not None:
            self.name = name

    def __init_subclass__(cls) -> None:
        if not cls.name or getattr(cls.__base__, "_named_by_class", False):
            cls._named_by_class = "name" not in vars(cls)  # type: ignore[attr-defined]
            snake_case = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()
            cls.name = vars(cls).get("name", snake_case)

    def setup(self) -> None:
        """Prepare for work, once in each worker thread, on that thread's own shallow copy."""

    def process(self, frame: Frame) -> Any:
        """Return the result for one frame."""
        raise NotImplementedError(f"{type(self).__name__} must define process or process_batch")

    def process_batch(self, frames: Sequence[Frame]) -> Sequence[Any]:
        """Return a result for each of up to `batch_size` frames."""
        return [self.process(frame) for frame in frames]


class FunctionAnalyzer(Analyzer):
    """A plain function of one frame."""

    def __init__(self, function: Callable[[Frame], Any]) -> None:
        named = function.func if isinstance(function, partial) else function
        super().__init__(name=getattr(named, "__name__", type(named).__name__.lower()).strip("<>"))
        self.function = function

    def process(self, frame: Frame) -> Any:
        return self.function(frame)
