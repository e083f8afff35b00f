"""What one split's task is given, and how it reads its frames."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from daskvid.analyzers.crew import Crew
from daskvid.engine.watch import Watch
from daskvid.errors import DamageError, VideoError
from daskvid.media.frame import Frame, read_frames
from daskvid.media.sidecar import Sidecar
from daskvid.media.timeline import Numbers
from daskvid.plan.quantities import format_time
from daskvid.plan.selection import Selection
from daskvid.plan.splits import Plan
from daskvid.results.rows import Rows, analyze_frames

#: What goes wrong with a file, as opposed to what goes wrong in a user's function.
FILE_ERRORS = (VideoError, OSError)


class Descriptor(NamedTuple):
    """An element of the bag of splits. A plan gives it its frames."""

    source: str
    node: str
    number: int


@dataclass(frozen=True)
class Reading:
    """How a job reads its files.

    Attributes
    ----------
    raises
        Whether damage, or an archive's unreadable file, stops the job.
    """

    selection: Selection
    stream: int | None
    raises: bool
    is_archive: bool
    uses_pixels: bool = True

    @property
    def skips_bad_files(self) -> bool:
        return self.is_archive and not self.raises


class ReadFailure(Exception):
    """One file of an archive could not be read, and the others should go on."""


@dataclass(frozen=True)
class Work:
    """What a split's function is given."""

    split: Descriptor
    reading: Reading
    watch: Watch
    _sidecar: Sidecar | str
    _plan: Plan | None

    @property
    def sidecar(self) -> Sidecar:
        if isinstance(self._sidecar, str):
            raise ReadFailure(self._sidecar)
        return self._sidecar

    @property
    def plan(self) -> Plan:
        if self._plan is None:
            raise ReadFailure(self._sidecar)
        return self._plan

    @property
    def span(self) -> slice:
        """This split's positions in the plan's frames."""
        return self.plan.span(self.split.number)

    @contextmanager
    def excusing(self, *kinds: type[Exception]) -> Iterator[None]:
        """Let errors of these kinds fail only this file, if the job goes on past bad files."""
        try:
            yield
        except kinds as error:
            if self.reading.skips_bad_files:
                raise ReadFailure(str(error)) from error
            raise

    def frames(self, span: slice) -> Iterator[Frame]:
        """Stream the plan's frames at the positions `span`."""
        return self.read(self.plan.frames[span], self.plan.durations[span])

    def read(
        self,
        numbers: Numbers,
        durations: NDArray[np.float64] | None = None,
        *,
        counted: range | None = None,
    ) -> Iterator[Frame]:
        """Stream any frames. Those outside `counted` are only neighbours, and no progress."""
        sidecar = self.sidecar
        if counted is not None:
            self.watch.report(0, len(counted) - len(numbers))
        with self.excusing(*FILE_ERRORS):
            sidecar.source.check_unchanged()
            options: Any = {"threads": self.plan.threads, "uses_pixels": self.reading.uses_pixels}
            for frame in self.watch.over(read_frames(sidecar, numbers, durations, **options)):
                if counted is not None and frame.number not in counted:
                    frame.is_margin = True
                elif frame.damaged and self.reading.raises:
                    raise _damage_error(sidecar, frame)
                yield frame

    def analyze(self, crew: Crew, span: slice, *, until: float = math.inf) -> Rows:
        """Return the rows of `span`, or of its first frames if the clock passes `until`."""
        context = min(crew.context, span.start)
        self.watch.report(0, -context)

        def in_time() -> Iterator[Frame]:
            for i, frame in enumerate(self.frames(slice(span.start - context, span.stop))):
                yield frame
                if i >= context and time.monotonic() > until:
                    return

        with self.excusing(VideoError):  # From `Frame.audio`: the file's fault, not the analyzer's.
            return analyze_frames(crew, in_time(), context=context)


def _damage_error(sidecar: Sidecar, frame: Frame) -> DamageError:
    packet = sidecar.timeline.packet[frame.number]
    offset = max(0, sidecar.track.packets.pos[: packet + 1].max())
    return DamageError(
        f"{frame.source} is damaged at {format_time(frame.time)} "
        f"(frame {frame.number}, byte offset {offset})"
    )


def parse_errors(errors: str) -> bool:
    if errors not in ("mark", "raise"):
        raise ValueError(f"errors must be 'mark' or 'raise', not {errors!r}")
    return errors == "raise"
