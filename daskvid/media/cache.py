"""Keep indexes between runs, as plain data: arrays and JSON in a zip file."""

import json
import os
import tempfile
import threading
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, get_type_hints

import av
import numpy as np
import platformdirs

from daskvid.media.source import Source

#: Raise this whenever the layout or the meaning of an entry changes. Old entries are then unused.
FORMAT_VERSION = 1
MAX_BYTES = 1024**3
_KEPT_IN_MEMORY = 8

_recent: OrderedDict[Path, Any] = OrderedDict()
_recent_lock = threading.Lock()
#: Threads that want the same entry take turns, so that only the first builds it.
_building = [threading.RLock() for _ in range(64)]
_bytes_before_trim = 0


def folder() -> Path:
    chosen = os.environ.get("DASKVID_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("daskvid")


def holds(source: Source, name: str) -> bool:
    return (path := _path(source, name)) in _recent or os.access(path, os.R_OK)


def cached[T](source: Source, name: str, kind: type[T], build: Callable[[], T]) -> T:
    """Return the dataclass kept for `source` under `name`. Build it if it is absent or broken."""
    path = _path(source, name)
    with _building[hash(path) % len(_building)]:
        value = _recent.get(path) or _load(path, kind, source)
        if value is None:
            value = build()
            if source.version:
                with suppress(OSError):  # A read-only or full cache only costs time.
                    _save(path, value)
    with _recent_lock:
        _recent[path] = value
        _recent.move_to_end(path)
        while len(_recent) > _KEPT_IN_MEMORY:
            _recent.popitem(last=False)
    return value


def _path(source: Source, name: str) -> Path:
    # Another FFmpeg may demux or decode the same file differently.
    versions = f"v{FORMAT_VERSION}-{av.__version__}-{av.library_versions['libavformat'][0]}"
    return folder() / f"{source.identity}-{name}-{versions}.sidecar"


def _save(path: Path, value: object) -> None:
    blob = bytearray()

    def plain(value: Any) -> Any:
        if isinstance(value, Source):  # It may hold credentials.
            return None
        if is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in fields(value)}
        start = len(blob)
        blob.extend(memoryview(np.ascontiguousarray(value) if hasattr(value, "dtype") else value))
        return {"$": [start, len(blob), value.dtype.str if hasattr(value, "dtype") else None]}

    text = json.dumps(value, default=plain)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(
        dir=path.parent, suffix=".part", delete_on_close=False
    ) as part:
        with zipfile.ZipFile(part, "w") as archive:
            archive.writestr("index.json", text)
            archive.writestr("arrays", blob)
        part.close()
        Path(part.name).replace(path)
    _trim(path.parent, len(text) + len(blob))


def _load[T](path: Path, kind: type[T], source: Source) -> T | None:
    def unpack(entry: dict[str, Any]) -> Any:
        if "$" not in entry:
            return entry
        start, stop, dtype = entry["$"]
        return np.frombuffer(blob[start:stop], dtype) if dtype else blob[start:stop]

    def rebuild(value: Any, kind: Any) -> Any:
        if kind is Source:
            return source
        if isinstance(kind, type) and is_dataclass(kind):
            hints = get_type_hints(kind)
            return kind(**{name: rebuild(item, hints[name]) for name, item in value.items()})
        return tuple(rebuild(item, None) for item in value) if isinstance(value, list) else value

    try:
        with zipfile.ZipFile(path) as archive:  # Its checksums find a broken entry.
            blob = archive.read("arrays")
            value = rebuild(json.loads(archive.read("index.json"), object_hook=unpack), kind)
    except Exception:
        return None
    with suppress(OSError):
        os.utime(path)
    return value


def _trim(cache: Path, written: int) -> None:
    """Delete the entries that were used longest ago. Look only once enough has been written."""
    global _bytes_before_trim
    _bytes_before_trim -= written
    if _bytes_before_trim > 0:
        return
    margin = _bytes_before_trim = MAX_BYTES // 16
    ours = (entry for entry in os.scandir(cache) if entry.name.endswith(".sidecar"))
    total = 0
    for _, size, path in sorted((e.stat().st_mtime, e.stat().st_size, e.path) for e in ours)[::-1]:
        if (total := total + size) > MAX_BYTES - margin:
            Path(path).unlink(missing_ok=True)
