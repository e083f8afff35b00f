"""The layout of Parquet output, and `read`, which opens it."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import xarray as xr

from daskvid.media.source import Location, locate, name_of
from daskvid.results.assemble import assemble
from daskvid.results.files import FileReport, Part
from daskvid.results.rows import Rows
from daskvid.results.tables import from_tables, merge

FORMAT_VERSION = 1
#: Written last, so that output without it is known to be unfinished.
MANIFEST = "_daskvid.json"


def to_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    return sink.getvalue().to_pybytes()


def from_bytes(data: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(data)).read()


def read_manifest(fs: fsspec.AbstractFileSystem, path: str, version: int) -> dict[str, Any]:
    """Return a JSON manifest whose ``format`` is at most `version`."""
    try:
        manifest = json.loads(fs.cat_file(path))
        is_newer = manifest["format"] > version
    except ValueError, TypeError, KeyError:
        raise ValueError(f"{name_of(fs, path)} is damaged, or is not daskvid's") from None
    if is_newer:
        raise ValueError(f"{name_of(fs, path)} is from a later daskvid: upgrade to open it")
    return manifest


def read(
    path: Location, *, storage_options: Mapping[str, Any] | None = None
) -> xr.Dataset | xr.DataTree:
    """Return what a job's `compute` would have, from the folder that its `to_parquet` wrote.

    Parameters
    ----------
    path : path or URL
    storage_options : mapping, optional
        For fsspec.
    """
    fs, root = locate(path, storage_options)
    root = root.rstrip("/")
    fs.invalidate_cache()
    try:
        manifest = read_manifest(fs, f"{root}/{MANIFEST}", FORMAT_VERSION)
    except FileNotFoundError, NotADirectoryError:
        problem = "holds no finished output of to_parquet" if fs.exists(root) else "does not exist"
        raise FileNotFoundError(f"{name_of(fs, root)} {problem}") from None

    tables = {
        table: merge([_read_part(fs, f"{root}/{table}/{name}", n) for name, n in parts.items()])
        for table, parts in manifest["tables"].items()
    }
    reports = [FileReport(**row) for row in tables.pop("files").to_pylist()]
    parts = list(_parts(tables, reports, manifest["axes"]))
    return assemble(parts, reports, manifest["attrs"], manifest["is_archive"])


def _read_part(fs: fsspec.AbstractFileSystem, path: str, rows: int) -> pa.Table:
    try:
        table = from_bytes(fs.cat_file(path))
    except FileNotFoundError:
        raise FileNotFoundError(f"{name_of(fs, path)} is missing from the output") from None
    except pa.ArrowException as error:
        raise ValueError(f"{name_of(fs, path)} is damaged: {error}") from None
    if len(table) != rows:
        raise ValueError(f"{name_of(fs, path)} has {len(table)} rows, but was written with {rows}")
    return table


def _parts(
    tables: Mapping[str, pa.Table], reports: list[FileReport], axes: Mapping[str, Any]
) -> Iterator[Part]:
    """Deal the rows out to their files, in whose order they were written."""
    detectors = [name for name in tables if name != "frames"]
    starts = dict.fromkeys(tables, 0)
    for report in reports:
        own = {"frames": tables["frames"].slice(starts["frames"], report.frames_decoded)}
        for name in detectors:
            count = int(own["frames"][f"{name}_count"].to_numpy().sum())
            own[name] = tables[name].slice(starts[name], count)
        starts = {name: start + len(own[name]) for name, start in starts.items()}
        rows = from_tables(own, axes) if report.frames_decoded else Rows()
        yield Part(report.source, report.node, rows=rows)
