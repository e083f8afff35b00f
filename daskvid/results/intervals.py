"""From a value for each frame to a table of events."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskvid.plan.quantities import Time, parse_time

#: Seconds within which two times count as equal. Sums of durations carry rounding errors.
_TOLERANCE = 1e-6


def intervals(values: xr.DataArray, *, min_duration: Time = 0, max_gap: Time = 0) -> pd.DataFrame:
    """Return the spans of time in which a condition holds, or a label stays the same.

    Each row counts for its `duration`, so spans are right under sampling and variable frame rate.

    Parameters
    ----------
    values : xarray.DataArray
        Booleans along ``frame``, such as ``ds.face_count > 0``, or labels: text or whole numbers,
        with ``""`` or NaN for none. A frame may have several labels, as in ``ds.match_label``.
    min_duration : time
        Leave out events shorter than this, after gaps are closed.
    max_gap : time
        Join events, of one label, that are at most this far apart.

    Returns
    -------
    pandas.DataFrame
        A row for each event, in order of time. ``start`` and ``stop`` are seconds, half-open.
        ``first_frame`` and ``last_frame`` are analysed frames, both in the event. Labels are in
        ``label``.

    Examples
    --------
    >>> intervals(ds.face_count > 0, max_gap="1s")  # doctest: +SKIP
       start  stop  first_frame  last_frame
    0    1.2   4.0           30          99
    """
    shortest, gap = parse_time(min_duration, "min_duration"), parse_time(max_gap, "max_gap")
    rows = _marked_rows(_checked(values)).sort_values(["label", "start"])

    is_far = rows["start"] - rows["stop"].shift() > gap + _TOLERANCE
    begins_event = is_far | ~rows["label"].duplicated()
    events = rows.groupby(begins_event.cumsum()).agg(
        start=("start", "first"),
        stop=("stop", "last"),
        first_frame=("frame", "first"),
        last_frame=("frame", "last"),
        label=("label", "first"),
    )
    events = events[events["stop"] - events["start"] >= shortest - _TOLERANCE]
    events = events.sort_values(["start", "label"], ignore_index=True)
    return events.drop(columns="label") if values.dtype == bool else events


def _checked(values: Any) -> xr.DataArray:
    if not isinstance(values, xr.DataArray):
        raise TypeError(
            "intervals takes one variable of a computed result, such as ds.face_count > 0, "
            f"not a {type(values).__name__}"
        )
    for name in ("frame", "time", "duration"):
        if name not in values.coords or values[name].dims != ("frame",):
            raise ValueError(f"intervals needs the coordinate {name!r}, along the dimension frame")
    if values.dtype == bool and (others := [dim for dim in values.dims if dim != "frame"]):
        raise ValueError(
            f"intervals needs one boolean a frame: reduce it first, as with .any({others[0]!r})"
        )
    return values


def _marked_rows(values: xr.DataArray) -> pd.DataFrame:
    """Return a row for each true value, or each label, with the time that it stands for."""
    array = values.transpose("frame", ...).to_numpy()
    if array.dtype == bool:
        is_marked = array
    else:
        is_marked = pd.notna(array) & (array != "" if array.dtype.kind in "OUT" else True)
    at, labels = np.nonzero(is_marked)[0], array[is_marked]
    if labels.dtype.kind == "f":
        if not (np.isfinite(labels) & (labels == np.rint(labels))).all():
            raise ValueError(
                "intervals takes booleans or labels, not measurements: "
                f"compare them first, as in ds.{values.name or 'score'} > 0.5"
            )
        labels = labels.astype(np.int64)
    frame, start, duration = (values[name].to_numpy()[at] for name in ("frame", "time", "duration"))
    return pd.DataFrame({"start": start, "stop": start + duration, "frame": frame, "label": labels})
