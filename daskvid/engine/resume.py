"""Fill a split's rows from a checkpoint, and add to it those that have to be worked out."""

import io
import json
import time
import zipfile
from collections.abc import Iterator

import numpy as np

from daskvid.analyzers.crew import Crew
from daskvid.engine.checkpoint import SAVE_SECONDS, Saved
from daskvid.engine.work import Work
from daskvid.media.storage import write_whole
from daskvid.results import stored
from daskvid.results.rows import Rows
from daskvid.results.tables import from_tables, to_tables


def resume(work: Work, crew: Crew, saved: Saved) -> Rows:
    return Rows.concat(list(_pieces(work, crew, saved)))


def _pieces(work: Work, crew: Crew, saved: Saved) -> Iterator[Rows]:
    position, stop = work.span.start, work.span.stop
    while position < stop:
        rows = next(_loaded(work, saved, position, stop), None)
        if rows is None:
            span = slice(position, saved.next_start(position, stop))
            rows = work.analyze(crew, span, until=time.monotonic() + SAVE_SECONDS)
            write_whole(
                saved.fs, saved.path(work.plan, position, position + len(rows)), _pack(rows)
            )
        else:
            work.watch.report(0, len(rows))
        position += len(rows)
        yield rows


def _loaded(work: Work, saved: Saved, position: int, stop: int) -> Iterator[Rows]:
    """Yield the rows from `position` of each range that has it and can be used."""
    for first, last in saved.covering(position):
        try:
            rows = _unpack(saved.fs.cat_file(saved.path(work.plan, first, last)))
        except Exception:  # A broken range is only worked out again.
            continue
        is_refused = work.reading.raises and rows.frames["damaged"].any()
        if np.array_equal(rows.frames["frame"], work.plan.frames[first:last]) and not is_refused:
            yield rows.slice(position - first, min(stop, last) - first)


def _pack(rows: Rows) -> bytes:
    """Return a zip of a Parquet file for each table, whose checksums find any damage."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("axes.json", json.dumps(rows.axes))
        for name, table in to_tables(rows, "").items():
            archive.writestr(f"{name}.parquet", stored.to_bytes(table))
    return buffer.getvalue()


def _unpack(data: bytes) -> Rows:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        axes, *names = archive.namelist()
        tables = {n.removesuffix(".parquet"): stored.from_bytes(archive.read(n)) for n in names}
        return from_tables(tables, json.loads(archive.read(axes)))
