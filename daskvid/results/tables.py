"""Rows as Arrow tables, and back: ``frames``, and a table for each detector."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from daskvid.results.dataset import BOX
from daskvid.results.rows import Columns, Rows

#: Columns that place a detection, ahead of its own.
_PLACE = ("source", "frame", "time")


def to_tables(rows: Rows, source: str) -> dict[str, pa.Table]:
    """Return the tables by name. A detection's rank in its frame is under its detector's name."""
    tables = {"frames": _table(source, rows.frames, is_ragged=True)}
    for detector, columns in rows.detections.items():
        counts = rows.counts(detector)
        table = {name: np.repeat(rows.frames[name], counts) for name in _PLACE[1:]}
        table[detector] = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        table |= dict(zip(BOX, columns["box"].T, strict=True))
        for name, values in columns.items():
            if name != "box":
                table[_column_name(name, detector)] = values
        tables[detector] = _table(source, table)
    return tables


def from_tables(tables: Mapping[str, pa.Table], axes: Mapping[str, Sequence[str]]) -> Rows:
    """Return the rows of one source, whose tables are in frame order."""
    rows = Rows(_columns(tables["frames"]), axes={name: tuple(dims) for name, dims in axes.items()})
    for detector, table in tables.items():
        if detector != "frames":
            stored = _columns(table.drop_columns([*_PLACE[1:], detector]))
            box = np.stack([stored.pop(name) for name in BOX], axis=1)
            own = {_own_name(name, detector): values for name, values in stored.items()}
            rows.detections[detector] = {"box": box, **own}
    return rows


def merge(tables: Sequence[pa.Table]) -> pa.Table:
    """Join parts of a table. Only those with rows have a say in its columns' types."""
    filled = [table for table in tables if len(table)] or [max(tables, key=lambda t: t.num_columns)]
    return pa.concat_tables(filled, promote_options="permissive")


def _column_name(name: str, detector: str) -> str:
    """Keep a detector's own column, such as ``x``, apart from the table's."""
    is_taken = name in (*_PLACE, *BOX, detector) or name.startswith(f"{detector}_")
    return f"{detector}_{name}" if is_taken else name


def _own_name(name: str, detector: str) -> str:
    return name.removeprefix(f"{detector}_")


def _table(source: str, columns: Columns, *, is_ragged: bool = False) -> pa.Table:
    """Return a table. If `is_ragged`, its arrays may have other shapes for other sources."""
    sources = pa.DictionaryArray.from_arrays(np.zeros(len(columns["frame"]), np.int32), [source])
    arrays = {name: _array(values, is_ragged) for name, values in columns.items()}
    return pa.table({"source": sources, **arrays})


def _array(values: NDArray[Any], is_ragged: bool) -> pa.Array:
    array = pa.array(values.reshape(-1), pa.string() if values.dtype == object else None)
    for axis in range(values.ndim - 1, 0, -1):
        length, count = values.shape[axis], math.prod(values.shape[:axis])
        if is_ragged or not length:
            array = pa.LargeListArray.from_arrays(length * np.arange(count + 1), array)
        else:
            array = pa.FixedSizeListArray.from_arrays(array, length)
    return array


def _columns(table: pa.Table) -> Columns:
    return {name: _values(table[name]) for name in table.column_names if name != "source"}


def _values(column: pa.ChunkedArray) -> NDArray[Any]:
    array, shape = column.combine_chunks(), [len(column)]
    while pa.types.is_nested(array.type):
        inner = array.flatten()
        shape.append(getattr(array.type, "list_size", len(inner) // max(1, len(array))))
        array = inner
    return array.to_numpy(zero_copy_only=False, writable=True).reshape(shape)
