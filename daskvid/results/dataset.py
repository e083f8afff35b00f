"""Rows as the xarray objects that users get."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from daskvid.results.files import FileReport
from daskvid.results.rows import Rows

BOX = ("x", "y", "width", "height")
#: A padded variable larger than this is left as a Dask array.
MAX_PADDED_BYTES = 1024**3
_LAZY_CHUNK_BYTES = 64 * 1024**2


def to_dataset(rows: Rows, attrs: Mapping[str, Any]) -> xr.Dataset:
    def dims(name: str, values: NDArray[Any]) -> tuple[str, ...]:
        return rows.axes.get(name) or tuple(f"{name}_dim_{i}" for i in range(values.ndim - 1))

    variables: dict[str, Any] = {
        name: (("frame", *dims(name, values)), values) for name, values in rows.frames.items()
    }
    # `time` has no index: selection works without one, and one would break reindex and round trips.
    # `duration` is a coordinate so that it travels with each variable, as `intervals` needs.
    coords = {name: variables.pop(name) for name in ("frame", "time", "duration")}
    for detector, columns in rows.detections.items():
        counts = rows.counts(detector)
        width = int(counts.max(initial=1))
        coords |= {detector: np.arange(width), "box": np.array(BOX, dtype=object)}
        for column, values in columns.items():
            name = f"{detector}_{column}"
            further = ("box",) if column == "box" else dims(name, values)
            variables[name] = (("frame", detector, *further), _padded(values, counts, width))
    return xr.Dataset(variables, coords, dict(attrs))


def to_tree(
    datasets: Mapping[str, xr.Dataset], reports: Sequence[FileReport], attrs: Mapping[str, Any]
) -> xr.DataTree:
    """Return a node for each file, under a root that holds the table of files."""
    columns = zip(FileReport._fields, zip(*reports, strict=True), strict=True)
    table = {
        f"file_{name}": ("file", np.array(values, object if isinstance(values[0], str) else None))
        for name, values in columns
        if name != "node"
    }
    return xr.DataTree.from_dict({"/": xr.Dataset(table, attrs=dict(attrs)), **datasets})


def _padded(values: NDArray[Any], counts: NDArray[np.int64], width: int) -> Any:
    dtype = _pad(values[:0], counts[:0], width).dtype
    frame_bytes = width * dtype.itemsize * int(np.prod(values.shape[1:]))
    if len(counts) * frame_bytes <= MAX_PADDED_BYTES:
        return _pad(values, counts, width)

    import dask.array as da
    from dask import delayed

    step, ends = max(1, _LAZY_CHUNK_BYTES // frame_bytes), np.append(0, np.cumsum(counts))
    chunks = []
    for start in range(0, len(counts), step):
        some = counts[start : start + step]
        chunk = delayed(_pad)(values[ends[start] : ends[start + len(some)]], some, width)
        chunks.append(da.from_delayed(chunk, (len(some), width, *values.shape[1:]), dtype))
    return da.concatenate(chunks)


def _pad(values: NDArray[Any], counts: NDArray[np.int64], width: int) -> NDArray[Any]:
    is_text = values.dtype == object
    dtype = object if is_text else np.result_type(values.dtype, np.float32)
    padded = np.full((len(counts), width, *values.shape[1:]), "" if is_text else np.nan, dtype)
    padded[np.arange(width) < counts[:, None]] = values
    return padded


def detectors_of(ds: xr.Dataset) -> list[str]:
    """Return the names of the detectors whose boxes a result holds."""
    boxes = (str(name) for name, variable in ds.data_vars.items() if "box" in variable.dims)
    return [name.removesuffix("_box") for name in boxes if name.endswith("_box")]
