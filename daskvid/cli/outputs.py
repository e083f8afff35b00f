"""The files that ``-o`` names: checked before the work, and written whole after it."""

import io
import os
import tempfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd
import xarray as xr
from fsspec.implementations.local import LocalFileSystem

import daskvid
from daskvid.cli.console import Failure, compute, say
from daskvid.engine.analyze import Analysis
from daskvid.extras import needs_extra
from daskvid.media import storage
from daskvid.media.source import locate, name_of
from daskvid.results.events import Result, files_of
from daskvid.results.report import report
from daskvid.results.spreadsheet import frames_table, to_csv

SUFFIXES = (".parquet", ".csv", ".zarr", ".nc", ".html", ".jpg", ".png")
_SPELLINGS = {".htm": ".html", ".jpeg": ".jpg", ".nc4": ".nc", ".pq": ".parquet"}
#: The extra that a format needs, and a module that it brings.
_EXTRAS = {".zarr": ("zarr", "zarr"), ".nc": ("netcdf", "h5netcdf")}


class Output:
    """One path, which is known to be writable and free to take."""

    def __init__(self, location: str, overwrite: bool, suffixes: Sequence[str] = SUFFIXES) -> None:
        self.location, self.overwrite = location, overwrite
        self.fs, self.path = locate(location)
        self.name = name_of(self.fs, self.path)
        suffix = PurePosixPath(self.path).suffix.lower()
        self.suffix = _SPELLINGS.get(suffix, suffix)
        if self.suffix not in suffixes:
            raise Failure(f"{self.name} must end in {', '.join(suffixes[:-1])} or {suffixes[-1]}")
        if self.suffix in _EXTRAS:
            extra, module = _EXTRAS[self.suffix]
            with needs_extra(extra, f"Writing {self.suffix}"):
                import_module(module)
        if isinstance(self.fs, LocalFileSystem):
            folder = next(parent for parent in Path(self.path).parents if parent.exists())
            if not (folder.is_dir() and os.access(folder, os.W_OK)):
                raise Failure(f"{self.name} can't be written: {folder} is not a writable folder")
        elif self.suffix == ".zarr":
            raise Failure(f"{self.name} must be a local path: for a URL, use .parquet")
        self._check_free()

    def _check_free(self) -> None:
        self.fs.invalidate_cache()
        if self.suffix == ".parquet" or not self.fs.exists(self.path):  # to_parquet checks its own.
            return
        if self.suffix == ".zarr" and not self.fs.exists(f"{self.path}/zarr.json"):
            raise Failure(f"{self.name} exists, and is not a Zarr store")
        if self.suffix != ".zarr" and self.fs.isdir(self.path):
            raise Failure(f"{self.name} is a folder")
        if not self.overwrite:
            raise Failure(f"{self.name} exists: pass --overwrite to replace it")

    def write_bytes(self, data: bytes) -> None:
        self._check_free()
        storage.write_whole(self.fs, self.path, data)

    def write_zarr(self, result: Result) -> None:
        path = Path(self.path)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as staging:
            result.to_zarr(f"{staging}/new", consolidated=False)
            self._check_free()
            if path.exists():
                path.rename(f"{staging}/old")
            Path(staging, "new").rename(path)


class Outputs:
    """All of one analysis's outputs."""

    def __init__(self, locations: Sequence[str], source: Any, overwrite: bool) -> None:
        self._all = [Output(location, overwrite) for location in dict.fromkeys(locations)]
        self._parquet = [output for output in self._all if output.suffix == ".parquet"]
        if len(self._parquet) > 1:
            raise Failure("Give only one .parquet output")
        self._source = source

    def compute(self, job: Analysis) -> tuple[Result | None, pd.DataFrame]:
        """Return the result and its table of files. Parquet alone leaves the result on disk."""
        if job._is_archive and (pictures := [o for o in self._all if o.suffix in (".jpg", ".png")]):
            raise Failure(f"{pictures[0].name} can show only one video: for many, use .html")
        if not self._parquet:
            result = compute(job)
            return result, files_of(result)
        (output,) = self._parquet
        lazy = job.to_parquet(output.location, overwrite=output.overwrite, compute=False)
        files = compute(lazy)
        return daskvid.read(output.location) if len(self._all) > 1 else None, files

    def write(self, result: Any) -> None:
        """Write all that `compute` has not. Data goes first, as pictures need the video again."""
        for output in sorted(self._all, key=lambda output: SUFFIXES.index(output.suffix)):
            if output.suffix == ".zarr":
                output.write_zarr(result)
            elif output.suffix != ".parquet":
                output.write_bytes(encode(result, output.suffix, self._source))
            say(f"Wrote {output.name}")


def encode(result: Result, suffix: str, source: Any, **for_report: Any) -> bytes:
    """Return the contents of a file. Pictures come from `source`, which may hold credentials."""
    if suffix == ".csv":
        return to_csv(frames_table(result))
    if suffix == ".nc":
        return bytes(result.to_netcdf(engine="h5netcdf"))
    if suffix == ".html":
        one_source = source if isinstance(result, xr.Dataset) else None
        return report(result, source=one_source, **for_report).encode()
    file = io.BytesIO()
    picture = daskvid.show(result, source=source)  # type: ignore[arg-type]
    picture.save(file, "png" if suffix == ".png" else "jpeg", quality=90)
    return file.getvalue()
