"""Which frames a job looks at, and how long each stands for."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daskvid.media.decode import keyframes
from daskvid.media.sidecar import Sidecar
from daskvid.media.timeline import TIME_SLACK, Numbers, Timeline
from daskvid.plan.quantities import NUMBER, Time, format_time, parse_time

type Every = int | Time
type Frames = int | slice | Iterable[int]

_RATE = re.compile(rf"({NUMBER})(?:\s*/\s*([1-9]\d*))?\s*(?:fps|hz)")


@dataclass(frozen=True, eq=False)
class Selection:
    """The arguments `every`, `start`, `stop` and `frames`, checked.

    Of `step` (every nth frame), `period` (seconds) and `keyframes`, at most one thins the frames.
    """

    step: int = 1
    period: float | None = None
    keyframes: bool = False
    start: float = 0.0
    stop: float = math.inf
    frames: slice | Numbers | None = None

    @classmethod
    def parse(
        cls,
        every: Every = 1,
        start: Time | None = None,
        stop: Time | None = None,
        frames: Frames | None = None,
    ) -> Selection:
        begin = 0.0 if start is None else parse_time(start, "start")
        end = math.inf if stop is None else parse_time(stop, "stop")
        if end <= begin:
            raise ValueError(f"stop ({stop!r}) must be later than start ({start or 0!r})")
        return cls(**_parse_every(every), start=begin, stop=end, frames=_parse_frames(frames))

    def limits(self) -> dict[str, float | str]:
        """Return what confines it to a part of the video, as a result's attributes."""
        limits: dict[str, float | str] = {"start": self.start} if self.start else {}
        if self.stop < math.inf:
            limits["stop"] = self.stop
        if self.frames is not None:
            is_list = isinstance(self.frames, np.ndarray)
            limits["frames"] = f"{np.size(self.frames)} listed" if is_list else str(self.frames)  # type: ignore[arg-type]
        return limits

    def check_against(self, sidecar: Sidecar) -> None:
        """Refuse a selection that reaches outside this video."""
        timeline, name = sidecar.timeline, sidecar.source.name
        if self.start > timeline.duration - TIME_SLACK:
            raise ValueError(
                f"start ({format_time(self.start)}) is past the end of {name}, "
                f"which lasts {format_time(timeline.duration)}"
            )
        if isinstance(self.frames, np.ndarray):
            checked_numbers(self.frames, sidecar)

    def resolve(self, sidecar: Sidecar) -> tuple[Numbers, NDArray[np.float64]]:
        """Return the selected frames in order, and the seconds that each stands for."""
        timeline = sidecar.timeline
        first, end = timeline.first_frame_from(self.start), timeline.first_frame_from(self.stop)
        if isinstance(self.frames, np.ndarray):
            numbers = np.unique(np.where(self.frames < 0, self.frames + len(timeline), self.frames))
        else:
            chosen = range(len(timeline))[self.frames or slice(None)]
            numbers = np.sort(np.arange(chosen.start, chosen.stop, chosen.step))
            if self.frames and len(chosen):
                end = min(end, max(chosen.start + 1, chosen.stop))
        numbers = numbers[(numbers >= first) & (numbers < end)]

        if self.keyframes:
            numbers = keyframes(sidecar, numbers)
        elif self.period and len(numbers):
            numbers = self._on_screen_at_ticks(timeline, numbers, end)
        numbers = numbers[:: self.step]
        # A listed frame stands for itself. A sampled one stands for all up to the next.
        is_listed = isinstance(self.frames, np.ndarray)
        following = numbers + 1 if is_listed else np.append(numbers[1:], end)[: len(numbers)]
        return numbers, timeline.edges[following] - timeline.edges[numbers]

    def _on_screen_at_ticks(self, timeline: Timeline, numbers: Numbers, end: int) -> Numbers:
        assert self.period
        edges = timeline.edges[np.append(numbers, end)].clip(max=self.stop)
        # Ticks run from the start, and the first selected frame takes any that come before it.
        edges[0] = origin = self.start if self.frames is None else edges[0]
        ticks_before = np.ceil((edges - origin - TIME_SLACK) / self.period).clip(0)
        return numbers[np.diff(ticks_before) > 0]

    def share(self, frames: float) -> float:
        """Estimate the share of a video's `frames` that is selected, without its index."""
        rate = 30
        window = min(self.stop, max(frames / rate, self.start + 1)) - self.start
        count = len(self.frames) if isinstance(self.frames, np.ndarray) else window * rate
        thinning = 2 * rate if self.keyframes else max(self.step, (self.period or 0) * rate)
        return min(1.0, count / thinning / max(frames, 1))


def checked_numbers(frames: Any, sidecar: Sidecar) -> Numbers:
    """Return frame numbers with negative ones counted from the end, or refuse those outside."""
    numbers, count = np.asarray(frames, dtype=np.int64), len(sidecar.timeline)
    if len(outside := numbers[(numbers < -count) | (numbers >= count)]):
        raise IndexError(
            f"{sidecar.source.name} has frames 0 to {count - 1}, and no frame {outside[0]}"
        )
    return numbers % count


def whole_numbers(frames: Any) -> Numbers:
    """Return a user's frame number, or list of them, as an array."""
    is_sequence = hasattr(frames, "__array__") or not isinstance(frames, Iterable)
    values = np.atleast_1d(frames if is_sequence or isinstance(frames, str) else list(frames))
    is_whole = values.dtype.kind in "iu" or (values.dtype.kind == "f" and not (values % 1).any())
    if values.ndim != 1 or not is_whole:
        raise ValueError(f"frames must be whole numbers, in a list, slice or range, not {frames!r}")
    return values.astype(np.int64)


def _parse_frames(frames: Frames | None) -> slice | Numbers | None:
    if isinstance(frames, range) and min(frames.start, frames.stop, frames.step) >= 0:
        return slice(frames.start, frames.stop, frames.step)
    if isinstance(frames, slice):
        frames.indices(0)  # It raises unless the slice is of whole numbers.
    return frames if frames is None or isinstance(frames, slice) else whole_numbers(frames)


def _parse_every(every: Every) -> dict[str, Any]:
    text = str(every).strip().lower()
    if text in ("keyframe", "keyframes"):
        return {"keyframes": True}
    if text.isdecimal() and int(text):
        return {"step": int(text)}
    if (rate := _RATE.fullmatch(text)) and float(rate[1]):
        return {"period": float(rate[2] or 1) / float(rate[1])}
    if not re.fullmatch(NUMBER, text):  # A bare 0.5 could mean frames, seconds or a rate.
        with suppress(ValueError):
            if 0 < (period := parse_time(every, "every")) < math.inf:
                return {"period": period}
    raise ValueError(
        "every must be a whole number of frames from 1 on, a time such as '0.5s', a rate such as "
        f"'2fps', or 'keyframe', not {every!r}"
    )
