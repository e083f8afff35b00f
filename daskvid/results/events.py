"""All that a result holds, as tables of files and events."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import pandas as pd
import xarray as xr

from daskvid.plan.quantities import Time
from daskvid.results.dataset import detectors_of
from daskvid.results.files import FileReport, Part
from daskvid.results.intervals import intervals
from daskvid.results.rows import Rows

type Result = xr.Dataset | xr.DataTree

EVENT_COLUMNS = ["event", "label", "start", "stop", "first_frame", "last_frame"]
#: A variable with more elements a frame than this, such as an embedding, has no timeline.
_MAX_ELEMENTS = 16


def datasets_of(result: Result) -> list[xr.Dataset]:
    """Return the Dataset of each file that has one."""
    if isinstance(result, xr.Dataset):
        return [result]
    return [node.to_dataset() for node in result.subtree if "frame" in node.coords]


def files_of(result: Result) -> pd.DataFrame:
    """Return the ``files`` table, as Parquet output has it."""
    names = [name for name in FileReport._fields if name != "node"]
    if isinstance(result, xr.DataTree):
        return pd.DataFrame({name: result[f"file_{name}"].values for name in names})
    rows = Rows({name: result[name].values for name in ("frame", "damaged")})
    return pd.DataFrame([Part(result.attrs["source"], "", len(rows), rows).report()])[names]


def series_of(ds: xr.Dataset) -> Iterator[tuple[str, xr.DataArray]]:
    """Yield each run of one value a frame under a name, such as ``"loudness_level track 0"``."""
    detectors = set(detectors_of(ds))
    for name, values in ds.data_vars.items():
        further = [dim for dim in values.dims if dim != "frame"]
        is_small = values.size <= _MAX_ELEMENTS * ds.sizes["frame"]
        if name != "keyframe" and is_small and not detectors.intersection(further):
            for element in product(*(range(values.sizes[dim]) for dim in further)):
                place = dict(zip(further, element, strict=True))
                where = [f"{dim} {values[dim].values[i]}" for dim, i in place.items()]
                yield (
                    " ".join([str(name), *where * (values.size > ds.sizes["frame"])]),
                    values[place],
                )


def measures_of(ds: xr.Dataset) -> dict[str, xr.DataArray]:
    """Return the series that are numbers."""
    return {name: values for name, values in series_of(ds) if values.dtype.kind in "iuf"}


def conditions_of(ds: xr.Dataset) -> dict[str, xr.DataArray]:
    """Return what can make events: each detector's findings, and booleans and text."""
    found = {d: ds.get(f"{d}_label", ds[f"{d}_count"] > 0) for d in detectors_of(ds)}
    return found | {name: values for name, values in series_of(ds) if values.dtype.kind in "bOUT"}


def events_in(conditions: dict[str, Any], min_duration: Time = 0) -> pd.DataFrame:
    """Return the events of all `conditions` in order of time, with their names in ``event``."""
    tables = [
        intervals(values, min_duration=min_duration).assign(event=name)
        for name, values in conditions.items()
    ]
    table = pd.concat(tables or [pd.DataFrame()]).reindex(columns=EVENT_COLUMNS)
    table["label"] = table["label"].astype(object).fillna("").astype(str)
    return table.sort_values("start", kind="stable", ignore_index=True)


def find_events(ds: xr.Dataset) -> pd.DataFrame:
    """Return every event in one file's result."""
    return events_in(conditions_of(ds))
