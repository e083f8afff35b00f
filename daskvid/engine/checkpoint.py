"""Keep finished frame ranges, so that the same call resumes on a cluster of any size.

A checkpoint folder has ``manifest.json``, which describes the job, and a folder for each file.
That holds ``source.json``, with the file's identity, and a file for each finished range.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import fsspec
import numpy as np
from dask.task_spec import Task, TaskRef
from dask.typing import Key

from daskvid.engine.fingerprint import fingerprint
from daskvid.engine.graph import Graph
from daskvid.media.sidecar import Sidecar
from daskvid.media.source import Location, locate, name_of
from daskvid.media.storage import write_whole
from daskvid.plan.splits import Plan
from daskvid.results.stored import read_manifest

FORMAT_VERSION = 1
#: However long a split takes, what it has finished is saved after this many seconds.
SAVE_SECONDS = 30
_RANGE_NAME = re.compile(r".*/(\d+)-(\d+)\.range")


@dataclass(frozen=True, repr=False)
class _Folder:
    fs: fsspec.AbstractFileSystem
    path: str

    def claim(self, name: str, description: dict[str, Any], subject: str) -> None:
        """Write the manifest `name`, or check that the one there says the same."""
        path, description = f"{self.path}/{name}", {"format": FORMAT_VERSION, **description}
        self.fs.invalidate_cache()
        try:
            found = read_manifest(self.fs, path, FORMAT_VERSION)
        except FileNotFoundError:
            if any(_RANGE_NAME.fullmatch(entry) for entry in self.fs.find(self.path)):
                raise ValueError(
                    f"{name_of(self.fs, path)} is missing: use a new checkpoint"
                ) from None
            write_whole(self.fs, path, json.dumps(description, indent=1).encode())
            return
        if changed := [
            key for key in description | found if found.get(key) != description.get(key)
        ]:
            raise ValueError(
                f"The checkpoint {name_of(self.fs, self.path)} was made for {subject} with another "
                f"{changed[0]}, so its rows are stale: delete it or choose a new folder"
            )


@dataclass(frozen=True, repr=False)
class Saved:
    """One file's part of a checkpoint.

    Attributes
    ----------
    spans
        The finished ranges as positions in the plan's frames, sorted. They may overlap.
    """

    fs: fsspec.AbstractFileSystem
    folder: str
    spans: tuple[tuple[int, int], ...]

    def path(self, plan: Plan, start: int, stop: int) -> str:
        """Return where the frames at the positions `start` to `stop` are kept."""
        return f"{self.folder}/{plan.frames[start]:09}-{plan.frames[stop - 1] + 1:09}.range"

    def covering(self, position: int) -> Iterator[tuple[int, int]]:
        """Yield the finished ranges that hold `position`, the longest-running first."""
        holding = (span for span in self.spans if span[0] <= position < span[1])
        return iter(sorted(holding, key=lambda span: -span[1]))

    def without_overlaps(self) -> Saved:
        """Return the ranges that every split agrees to use, if none can be cut."""
        kept: list[tuple[int, int]] = []
        for span in self.spans:
            if not kept or kept[-1][1] <= span[0]:
                kept.append(span)
        return replace(self, spans=tuple(kept))

    def next_start(self, position: int, default: int) -> int:
        """Return where the first finished range after `position` starts, up to `default`."""
        return min([default, *(start for start, _ in self.spans if start > position)])


def add_checkpoint(
    graph: Graph,
    location: Location,
    recipe: Mapping[str, object],
    storage_options: Mapping[str, Any] | None,
) -> dict[str, Key]:
    """Claim a folder for this job, and add a task for each file that gives its `Saved`.

    Parameters
    ----------
    recipe
        All else that the job's output depends on, by the name that an error would give it.
    """
    fs, root = locate(location, storage_options)
    folder, reading = _Folder(fs, root.rstrip("/")), graph.reading
    if fs.isfile(folder.path):
        raise FileExistsError(f"{name_of(fs, root)} is a file, and a checkpoint is a folder")
    recipe = {"selection": vars(reading.selection), "stream": reading.stream, **recipe}
    folder.claim("manifest.json", {name: fingerprint(v) for name, v in recipe.items()}, "a job")

    shared, name = graph.share("checkpoint", folder), f"saved-{graph.token}"
    tasks = {
        node: Task((name, i), _find_saved, shared, *map(TaskRef, keys))
        for i, (node, keys) in enumerate(graph.file_keys.items())
    }
    graph.add(name, tasks.values())
    return {node: task.key for node, task in tasks.items()}


def _find_saved(root: _Folder, sidecar: Sidecar | str, plan: Plan | None) -> Saved | None:
    if plan is None or isinstance(sidecar, str):
        return None
    fs, source = root.fs, sidecar.source
    fs.invalidate_cache()
    if not fs.exists(f"{root.path}/manifest.json"):
        raise FileNotFoundError(
            f"The workers can't see the checkpoint {name_of(fs, root.path)}: "
            "put it on shared storage"
        )
    digest = hashlib.sha256(ascii(source.name).encode()).hexdigest()
    folder = _Folder(fs, f"{root.path}/{digest[:20]}")
    identity = {
        "name": source.name,
        "size": source.size,
        "modification time or ETag": source.modified,
        "index": fingerprint((sidecar.track.packets.size, sidecar.timeline.packet)),
    }
    folder.claim("source.json", identity, source.name)
    names = filter(None, map(_RANGE_NAME.fullmatch, fs.find(folder.path)))
    spans = (np.searchsorted(plan.frames, [int(name[1]), int(name[2])]).tolist() for name in names)
    return Saved(fs, folder.path, tuple(sorted((a, b) for a, b in spans if a < b)))
