"""Timelines as SVG paths, whose size does not depend on a video's length."""

import math
from collections.abc import Iterator
from itertools import groupby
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
    """One timeline: the spans of some events, or the range of a measure.

    Attributes
    ----------
    extent
        Drawn pale: each column with any event, or from the least value to the greatest.
    core
        Drawn dark: the share of each column's time that events take, or the mean.
    """

    name: str
    note: str
    extent: str
    core: str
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
            if row.core or row.name != "damaged":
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
        if events.empty:
            return Row(name, "none", "", "", is_measure=False)
        # Events with different labels overlap, so each begins only where all before it have ended.
        stops = np.maximum.accumulate(events["stop"].to_numpy(float))
        starts = np.maximum(events["start"].to_numpy(float), np.append(self._begin, stops[:-1]))
        first, end = self._columns(starts, stops)
        changes = np.bincount(first, minlength=WIDTH + 1) - np.bincount(end, minlength=WIDTH + 1)
        columns = np.flatnonzero(np.cumsum(changes))

        edges = self._x(np.column_stack([starts, stops]).ravel())
        covered = np.repeat(np.append(0, np.cumsum(edges[1::2] - edges[::2])), 2)[1:-1]
        share = np.diff(np.interp(np.arange(WIDTH + 1), edges, covered))[columns]
        floor = np.full(len(columns), HEIGHT)
        extent = _shape(columns, floor - HEIGHT, floor)
        core = _shape(columns, floor - (share * HEIGHT).round().clip(1, HEIGHT), floor)
        return Row(name, counted(len(events), "event"), extent, core, is_measure=False)

    def _measure_rows(self) -> Iterator[Row]:
        first, end = self._columns(self._starts, self._stops)
        # A frame that is wider than a column counts in each of its columns.
        rows = np.repeat(np.arange(len(first)), end - first)
        columns = first[rows] + np.arange(len(rows)) - np.searchsorted(rows, rows)
        for name, series in measures_of(self._ds).items():
            values = pd.Series(series.values[rows].astype(float), columns)
            bands = values[np.isfinite(values)].groupby(level=0).agg(["max", "mean", "min"])
            if bands.empty:
                yield Row(name, "no values", "", "", is_measure=True)
                continue
            low, high = bands["min"].min(), bands["max"].max()
            floor = 0 if name.endswith("_count") else low
            heights = ((bands - floor) / (high - floor or 1) * (HEIGHT - 2)).round()
            top, mean, bottom = HEIGHT - 1 - heights.to_numpy().T
            x = bands.index.to_numpy()
            extent = _shape(x, top, bottom) if (top < bottom).any() else ""
            yield Row(name, f"{low:.4g} to {high:.4g}", extent, _shape(x, mean), is_measure=True)


def _shape(columns: np.ndarray, top: np.ndarray, bottom: np.ndarray | None = None) -> str:
    """Return the line along `top`, or the area down to `bottom`, with gaps at absent columns."""

    def steps(heights: np.ndarray, direction: int) -> str:
        runs = groupby(heights[::direction].tolist())
        return "".join(f"V{height:g}h{direction * len(list(run))}" for height, run in runs)

    return "".join(
        f"M{columns[part[0]]} {top[part[0]]:g}{steps(top[part], 1)}"
        + ("" if bottom is None else f"{steps(bottom[part], -1)}z")
        for part in np.split(np.arange(len(columns)), np.flatnonzero(np.diff(columns) > 1) + 1)
    )
