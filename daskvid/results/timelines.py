"""Timelines as SVG paths, whose size does not depend on a video's length."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from daskvid.plan.quantities import format_time
from daskvid.results.events import conditions_of, measures_of
from daskvid.results.text import counted

#: The size of a timeline in its own units. Each unit of width sums up a stretch of time.
WIDTH, HEIGHT = 600, 40
_MAX_LABEL_ROWS = 8
_MAX_TICKS = 6
_TICK_SECONDS = (0.1, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600)


class Row(NamedTuple):
    """One timeline: the spans of some events, or the range of a measure."""

    name: str
    note: str
    path: str
    is_measure: bool


class Timelines:
    """The timelines of one file's result, on one axis."""

    def __init__(self, ds: xr.Dataset, events: pd.DataFrame) -> None:
        self._ds, self._events = ds, events
        self._starts = ds["time"].values
        self._stops = self._starts + ds["duration"].values
        self._begin, self._end = float(self._starts.min()), float(self._stops.max())

    def ticks(self) -> list[tuple[float, str]]:
        """Return round times, each with its place in per cent."""
        least = (self._end - self._begin) / _MAX_TICKS
        step = next((s for s in _TICK_SECONDS if s >= least), math.ceil(least / 43200) * 43200)
        times = np.arange(math.ceil(self._begin / step), self._end / step) * step
        return [(100 * self._x(t) / WIDTH, format_time(t).rstrip("0").rstrip(".")) for t in times]

    def by_analyzer(self) -> dict[str, list[Row]]:
        """Return the rows of each analyzer. Damage, if there is any, has a group of its own."""
        analyzers = sorted(self._ds.attrs.get("analyzers", "").split(", "), key=len, reverse=True)
        groups: dict[str, list[Row]] = {}
        for row in (*self._event_rows(), *self._measure_rows()):
            owner = next((name for name in analyzers if row.name.startswith(name)), row.name)
            if row.path or row.name != "damaged":
                groups.setdefault(owner, []).append(row)
        return groups

    def _x(self, times: np.ndarray) -> np.ndarray:
        return (times - self._begin) * (WIDTH / (self._end - self._begin))

    def _columns(self, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the half-open range of columns for each span. The briefest still gets one."""
        first = self._x(starts).round().astype(int).clip(0, WIDTH - 1)
        return first, self._x(stops).round().astype(int).clip(first + 1, WIDTH)

    def _event_rows(self) -> Iterator[Row]:
        for name in conditions_of(self._ds):
            events = self._events[self._events["event"] == name]
            if 0 < events["label"].nunique() <= _MAX_LABEL_ROWS:
                for label, some in events.groupby("label"):
                    yield self._spans(f"{name}: {label}" if label else name, some)
            else:
                yield self._spans(name, events)

    def _spans(self, name: str, events: pd.DataFrame) -> Row:
        first, end = self._columns(events["start"].to_numpy(float), events["stop"].to_numpy(float))
        open_spans = np.cumsum(
            np.bincount(first, minlength=WIDTH + 1) - np.bincount(end, minlength=WIDTH + 1)
        )
        runs = np.flatnonzero(np.diff(open_spans > 0, prepend=False)).reshape(-1, 2)
        path = "".join(f"M{left} 0H{right}V{HEIGHT}H{left}z" for left, right in runs)
        return Row(name, counted(len(events), "event") if len(events) else "none", path, False)

    def _measure_rows(self) -> Iterator[Row]:
        first, end = self._columns(self._starts, self._stops)
        # A frame that is wider than a column counts in each of its columns.
        rows = np.repeat(np.arange(len(first)), end - first)
        columns = first[rows] + np.arange(len(rows)) - np.searchsorted(rows, rows)
        for name, series in measures_of(self._ds).items():
            values = pd.Series(series.values[rows].astype(float), columns)
            bands = values[np.isfinite(values)].groupby(level=0).agg(["min", "max"])
            if bands.empty:
                yield Row(name, "no values", "", True)
                continue
            low, high = bands["min"].min(), bands["max"].max()
            floor = min(low, 0) if name.endswith("_count") else low
            y = ((high - bands) / (high - floor or 1) * (HEIGHT - 2) + 1).round().astype(int)
            y = y if high > floor else y + HEIGHT - 2
            # Each column is a stroke from its least value to its greatest, joined to the last.
            joins = np.where(np.diff(y.index, prepend=-2) == 1, "L", "M")
            path = "".join(
                f"{join}{x} {bottom}V{top}h1"
                for join, (x, bottom, top) in zip(joins, y.itertuples(), strict=True)
            )
            yield Row(name, f"{low:.4g} to {high:.4g}", path, True)
