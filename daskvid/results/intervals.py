"""From a value for each frame to a table of events."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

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
    start, stop, frame, label = _marked_rows(_checked(values))
    _, rank = np.unique(label, return_inverse=True)
    rows = np.lexsort((start, rank))
    begins = np.ones(len(rows), dtype=bool)
    begins[1:] = (start[rows[1:]] - stop[rows[:-1]] > gap + _TOLERANCE) | (np.diff(rank[rows]) > 0)
    first, last = rows[begins], rows[np.roll(begins, -1)]

    events = np.lexsort((rank[first], start[first]))
    events = events[(stop[last] - start[first])[events] >= shortest - _TOLERANCE]
    first, last = first[events], last[events]
    columns = {"start": start[first], "stop": stop[last]}
    columns |= {"first_frame": frame[first], "last_frame": frame[last]}
    return pd.DataFrame(columns if values.dtype == bool else columns | {"label": label[first]})


def _checked(values: Any) -> xr.DataArray:
    if not isinstance(values, xr.DataArray):
        raise TypeError(
            "intervals takes one variable of a computed result, such as ds.face_count > 0, "
            f"not a {type(values).__name__}"
        )
    coords = values.coords.variables
    for name in ("frame", "time", "duration"):
        if name not in coords or coords[name].dims != ("frame",):
            raise ValueError(f"intervals needs the coordinate {name!r}, along the dimension frame")
    if values.dtype == bool and (others := [dim for dim in values.dims if dim != "frame"]):
        raise ValueError(
            f"intervals needs one boolean a frame: reduce it first, as with .any({others[0]!r})"
        )
    return values


def _marked_rows(values: xr.DataArray) -> tuple[NDArray[Any], ...]:
    """Return the start, stop, frame and label of each true value, or of each label."""
    array = np.moveaxis(values.to_numpy(), values.dims.index("frame"), 0)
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
    coords = values.coords.variables
    frame, start, duration = (coords[name].to_numpy()[at] for name in ("frame", "time", "duration"))
    return start, start + duration, frame, labels
