"""Have the workers write a job's result as Parquet, whole or not at all.

Parts go to a hidden folder first. One last task moves them into place and writes the manifest.
"""

import json
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import fsspec
import pyarrow as pa
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef

from daskvid.engine.cluster import warn_client
from daskvid.engine.job import Job
from daskvid.media import storage
from daskvid.media.source import Location, locate, name_of
from daskvid.results import stored
from daskvid.results.files import FileReport, Part, merge_reports, trouble
from daskvid.results.rows import Rows
from daskvid.results.tables import merge, to_tables

#: Splits are gathered into files of about this many frames, but never more than so many splits.
FRAMES_PER_FILE = 500_000
_MAX_SPLITS_PER_FILE = 512
_STAGING = "_unfinished-"


@dataclass(frozen=True, repr=False)
class _Output:
    fs: fsspec.AbstractFileSystem
    root: str
    staging: str
    overwrite: bool
    description: dict[str, Any]

    def earlier_tables(self) -> list[str]:
        """Return the tables that this output would replace. Refuse to touch anything else."""
        fs, name = self.fs, name_of(self.fs, self.root)
        fs.invalidate_cache()
        if fs.isfile(self.root):
            raise FileExistsError(f"{name} is a file, and to_parquet writes a folder")
        entries = fs.ls(self.root, detail=False) if fs.isdir(self.root) else []
        names = {entry.rstrip("/").rpartition("/")[2] for entry in entries if entry != self.root}
        if not (names := {n for n in names if not n.startswith((_STAGING, "."))}):
            return []
        if not self.overwrite:
            raise FileExistsError(f"{name} is not empty: pass overwrite=True to replace its output")
        # A table is a folder of nothing but parts, so one from a broken-off commit counts too.
        return [
            table
            for table in names - {stored.MANIFEST}
            if (parts := fs.find(f"{self.root}/{table}"))
            and all(_is_part(part.removeprefix(f"{self.root}/{table}/")) for part in parts)
        ]


class _Written(NamedTuple):
    """What one task wrote: for each table, its columns and its number of rows."""

    name: str
    tables: dict[str, tuple[pa.Schema, int]]
    reports: list[FileReport]
    axes: dict[str, tuple[str, ...]]


def write_parquet(
    analysis: Job,
    split_frames: Sequence[float],
    description: dict[str, Any],
    path: Location,
    *,
    overwrite: bool,
    storage_options: Mapping[str, Any] | None,
) -> Job:
    """Return the job that writes `analysis`, whose splits have about `split_frames` frames."""
    fs, root = locate(path, storage_options)
    root, token = root.rstrip("/"), uuid.uuid4().hex
    output = _Output(fs, root, f"{root}/{_STAGING}{token}", overwrite, description)
    output.earlier_tables()

    name, keys = f"to-parquet-{token}", analysis.__dask_keys__()
    shared = DataNode(f"output-{token}", output)
    writes = [
        Task((name, i), _write, shared.ref(), _part_name(i), List(*map(TaskRef, keys[group])))
        for i, group in enumerate(_groups(split_frames))
    ]
    commit = Task(name, _commit, shared.ref(), List(*(task.ref() for task in writes)))
    layer = {task.key: task for task in (shared, *writes, commit)}
    graph = HighLevelGraph.from_collections(name, layer, dependencies=[analysis])
    return Job(analysis._name, graph, [name], _files_table)


def _part_name(number: int) -> str:
    return f"part-{number:06}.parquet"


def _is_part(name: str) -> bool:
    number = name.removeprefix("part-").removesuffix(".parquet")
    return number.isdecimal() and name == _part_name(int(number))


def _groups(split_frames: Sequence[float]) -> Iterator[slice]:
    start, frames = 0, 0.0
    for end, count in enumerate(split_frames, 1):
        frames += count
        is_full = frames >= FRAMES_PER_FILE or end - start == _MAX_SPLITS_PER_FILE
        if is_full or end == len(split_frames):
            yield slice(start, end)
            start, frames = end, 0.0


def _write(output: _Output, name: str, parts: list[Part]) -> _Written:
    tables: defaultdict[str, list[pa.Table]] = defaultdict(list)
    axes: dict[str, tuple[str, ...]] = {}
    for (source, _), own in groupby(parts, lambda part: (part.source, part.node)):
        rows = Rows.concat([part.rows for part in own])
        axes |= rows.axes
        for table, values in to_tables(rows, source).items():
            tables[table].append(values)
    written = {}
    for table, pieces in tables.items():
        merged = merge(pieces)
        storage.write_whole(output.fs, f"{output.staging}/{table}/{name}", stored.to_bytes(merged))
        written[table] = (merged.schema, len(merged))
    return _Written(name, written, merge_reports(part.report() for part in parts), axes)


def _commit(output: _Output, writes: list[_Written]) -> list[FileReport]:
    fs, root = output.fs, output.root
    reports = merge_reports(report for write in writes for report in write.reports)
    files = pa.Table.from_pylist([report._asdict() for report in reports])
    storage.write_whole(fs, f"{output.staging}/files/{_part_name(0)}", stored.to_bytes(files))
    names = dict.fromkeys(table for write in writes for table in write.tables)
    tables = {table: _settle(output, table, writes) for table in names}
    tables["files"] = {_part_name(0): len(files)}

    earlier = output.earlier_tables()
    if in_the_way := [t for t in tables if t not in earlier and fs.find(f"{root}/{t}")]:
        raise FileExistsError(
            f"{name_of(fs, root)}/{in_the_way[0]} holds files that aren't daskvid's"
        )
    if fs.exists(f"{root}/{stored.MANIFEST}"):
        fs.rm_file(f"{root}/{stored.MANIFEST}")
    for table in earlier:
        storage.remove_tree(fs, f"{root}/{table}")
    for table, parts in tables.items():
        storage.make_folder(fs, f"{root}/{table}")
        for name in parts:
            storage.replace(fs, f"{output.staging}/{table}/{name}", f"{root}/{table}/{name}")

    axes = {name: dims for write in writes for name, dims in write.axes.items()}
    manifest = {
        "format": stored.FORMAT_VERSION,
        **output.description,
        "axes": axes,
        "tables": tables,
    }
    storage.write_whole(fs, f"{root}/{stored.MANIFEST}", json.dumps(manifest, indent=1).encode())
    for entry in fs.ls(root, detail=False):  # This run's, and those of runs that failed.
        if entry.rstrip("/").rpartition("/")[2].startswith(_STAGING):
            storage.remove_tree(fs, entry)
    return reports


def _settle(output: _Output, table: str, writes: list[_Written]) -> dict[str, int]:
    """Give a table's parts one schema. Return the rows in each part that is worth keeping."""
    parts = {write.name: write.tables[table] for write in writes if table in write.tables}
    widest = max(parts, key=lambda name: len(parts[name][0]))
    parts = {name: part for name, part in parts.items() if part[1]} or {widest: parts[widest]}
    if len({frozenset(schema.names) for schema, _ in parts.values()}) > 1:
        raise ValueError(f"Some frames lack columns of {table} that others have")
    common = pa.unify_schemas(
        [schema for schema, _ in parts.values()], promote_options="permissive"
    )
    output.fs.invalidate_cache()
    for name, (schema, _) in parts.items():
        path = f"{output.staging}/{table}/{name}"
        if not output.fs.exists(path):
            raise FileNotFoundError(
                f"{name_of(output.fs, output.root)} is not the same folder for every worker: "
                "write to shared storage"
            )
        if schema != common:
            recast = stored.from_bytes(output.fs.cat_file(path)).select(common.names).cast(common)
            storage.write_whole(output.fs, path, stored.to_bytes(recast))
    return {name: rows for name, (_, rows) in parts.items()}


def _files_table(results: list[list[FileReport]]) -> Any:
    import pandas as pd

    if message := trouble(results[0]):
        warn_client(message)
    return pd.DataFrame(results[0])
