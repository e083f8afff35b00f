"""A result in a few lines."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from daskvid.cli.console import say, say_table
from daskvid.plan.quantities import format_time
from daskvid.results.events import Result, conditions_of, datasets_of, events_in, measures_of
from daskvid.results.text import counted

_LISTED = 5
_LABEL_CHARACTERS = 60


def say_files(files: pd.DataFrame) -> None:
    """Print how much was read, and which files could not be."""
    frames = counted(files["frames_decoded"].sum(), "frame")
    statuses = ", ".join(f"{n:,} {status}" for status, n in files["status"].value_counts().items())
    if len(files) == 1:
        say(f"{files['source'].item()}: {frames} analysed")
    else:
        say(f"{counted(len(files), 'file')} ({statuses}): {frames} analysed")
    for error in files["error"][files["error"] != ""]:
        say(f"  failed: {error}")


def say_findings(result: Result) -> None:
    """Print a line for each kind of event and each measure, over all files."""
    datasets = [ds for ds in datasets_of(result) if ds.sizes["frame"]]
    say_table([*_event_lines(datasets), *_measure_lines(datasets)])


def _event_lines(datasets: list[xr.Dataset]) -> Iterator[tuple[str, str]]:
    frames: Counter[str] = Counter()
    tables = []
    for ds in datasets:
        tables.append(events_in(conditions := conditions_of(ds)))
        for name, values in conditions.items():
            holds = values if values.dtype == bool else values != ""
            frames[name] += int(holds.values.reshape(ds.sizes["frame"], -1).any(axis=1).sum())
    total = sum(ds.sizes["frame"] for ds in datasets)
    for name, count in frames.items():
        if count:
            events = pd.concat(table[table["event"] == name] for table in tables)
            share = f"in {counted(count, 'frame')} ({count / total:.0%})"
            yield name, f"{share}, {counted(len(events), 'event')}"
            yield from _label_lines(events[events["label"] != ""])
        elif name != "damaged":
            yield name, "none"


def _label_lines(events: pd.DataFrame) -> Iterator[tuple[str, str]]:
    seconds = (events["stop"] - events["start"]).groupby(events["label"]).sum()
    for label, total in seconds.nlargest(_LISTED).items():
        yield "", f"{format_time(total)}  {str(label)[:_LABEL_CHARACTERS]}"
    if len(seconds) > _LISTED:
        yield "", f"and {counted(len(seconds) - _LISTED, 'more label')}"


def _measure_lines(datasets: list[xr.Dataset]) -> Iterator[tuple[str, str]]:
    measures = defaultdict(list)
    for ds in datasets:
        for name, series in measures_of(ds).items():
            measures[name].append(series.values[np.isfinite(series.values)])
    for name, parts in measures.items():
        if len(values := np.concatenate(parts)):
            yield name, f"{values.min():.4g} to {values.max():.4g}, median {np.median(values):.4g}"
        else:
            yield name, "no values"
