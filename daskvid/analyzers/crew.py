"""Feed one stream of frames to several analyzers."""

import copy
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from daskvid.analyzers.protocol import Analyzer, FunctionAnalyzer
from daskvid.media.frame import Frame

type AnalyzerLike = Analyzer | Callable[[Frame], Any]

#: Names that every result, or its Parquet folder, already uses.
RESERVED_NAMES = (
    "frame",
    "time",
    "duration",
    "keyframe",
    "damaged",
    "box",
    "source",
    "frames",
    "files",
)
_DETECTOR_SUFFIXES = ("count", "box", "score", "label")


class Crew:
    """A job's analyzers. Each thread works with copies of its own, set up on first use."""

    def __init__(self, analyzers: Iterable[AnalyzerLike]) -> None:
        self.analyzers = tuple(map(_as_analyzer, analyzers))
        self._threads = threading.local()
        names = [analyzer.name for analyzer in self.analyzers]
        for name in names:
            if name in RESERVED_NAMES:
                raise ValueError(f"An analyzer can't be called {name!r}, which every result uses")
            detector, _, suffix = name.rpartition("_")
            if names.count(name) > 1 or (suffix in _DETECTOR_SUFFIXES and self._detects(detector)):
                raise ValueError(f"Two analyzers would store {name!r}: give one another name")

    def _detects(self, name: str) -> bool:
        return any(a.name == name and not isinstance(a, FunctionAnalyzer) for a in self.analyzers)

    def __reduce__(self) -> tuple[Any, ...]:
        return Crew, (self.analyzers,)

    @property
    def context(self) -> int:
        return max((analyzer.context for analyzer in self.analyzers), default=0)

    @property
    def cost(self) -> float:
        return sum(analyzer.cost for analyzer in self.analyzers)

    @property
    def uses_pixels(self) -> bool:
        return any(analyzer.uses_pixels for analyzer in self.analyzers)

    @property
    def resources(self) -> dict[str, float]:
        """What a task holds: the most that any one analyzer asks for, as they take turns."""
        asked = sorted(item for analyzer in self.analyzers for item in analyzer.resources.items())
        return dict(asked)

    def run(
        self, frames: Iterable[Frame], *, context: int = 0
    ) -> Iterator[tuple[Analyzer, Frame, Any]]:
        """Yield each analyzer's result for each frame. The first `context` frames get none."""
        analyzers = self._ready()
        history: deque[Frame] = deque(maxlen=self.context)
        batches: list[list[Frame]] = [[] for _ in analyzers]
        for position, frame in enumerate(frames):
            for analyzer, batch in zip(analyzers, batches, strict=True):
                if position >= context:
                    earlier = list(history)[-analyzer.context :] if analyzer.context else None
                    batch.append(frame.after(earlier) if earlier else frame)
                if len(batch) >= analyzer.batch_size:
                    yield from _process(analyzer, batch)
            history.append(frame)
        for analyzer, batch in zip(analyzers, batches, strict=True):
            if batch:
                yield from _process(analyzer, batch)

    def _ready(self) -> Sequence[Analyzer]:
        if not hasattr(self._threads, "analyzers"):
            copies = [copy.copy(analyzer) for analyzer in self.analyzers]
            for analyzer in copies:
                analyzer.setup()
            self._threads.analyzers = copies
        return self._threads.analyzers


def _as_analyzer(candidate: AnalyzerLike) -> Analyzer:
    if isinstance(candidate, type) and issubclass(candidate, Analyzer):
        raise TypeError(f"Pass {candidate.__name__}(), not the class {candidate.__name__}")
    if not isinstance(candidate, Analyzer):
        if not callable(candidate):
            raise TypeError(
                f"An analyzer is a function of a frame or an Analyzer, not {candidate!r}"
            )
        candidate = FunctionAnalyzer(candidate)
    if not (isinstance(candidate.name, str) and candidate.name.isidentifier()):
        raise ValueError(f"An analyzer's name must be a Python identifier, not {candidate.name!r}")
    if candidate.batch_size < 1 or candidate.context < 0:
        raise ValueError(f"{candidate.name} needs a batch_size from 1 and a context from 0")
    return candidate


def _process(analyzer: Analyzer, batch: list[Frame]) -> list[tuple[Analyzer, Frame, Any]]:
    """Process and empty `batch`."""
    frames = batch.copy()
    batch.clear()
    if type(analyzer).process_batch is Analyzer.process_batch and len(frames) > 1:
        return [result for frame in frames for result in _process(analyzer, [frame])]
    try:
        values = analyzer.process_batch(frames)
        if len(values) != len(frames):
            raise ValueError(f"process_batch gave {len(values)} results for {len(frames)} frames")
    except Exception as error:
        blame(error, analyzer.name, frames)
        raise
    return [(analyzer, frame, value) for frame, value in zip(frames, values, strict=True)]


def blame(error: Exception, name: str, frames: Sequence[Frame]) -> None:
    """Add to an error where it happened. It keeps its type, so that callers can still catch it."""
    first, last = frames[0].number, frames[-1].number
    which = f"frame {first}" if first == last else f"frames {first} to {last}"
    where = f"in {name}, at {which} of {frames[0].source}"
    if type(error).__str__ is BaseException.__str__ and [type(a) for a in error.args] in (
        [],
        [str],
    ):
        error.args = (f"{error} ({where})".lstrip(),)
    else:
        error.add_note(f"Raised {where}")
