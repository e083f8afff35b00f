"""What became of each file of a job."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from daskvid.results.rows import Rows


class FileReport(NamedTuple):
    """A row of the ``files`` table, or one split's share of it.

    Attributes
    ----------
    node
        The file's path from the common root.
    status
        ``"ok"``, ``"damaged"`` or ``"failed"``.
    frames_expected, frames_decoded
        How many frames were selected, and how many of those have a row.
    """

    source: str
    node: str
    status: str
    error: str
    frames_expected: int
    frames_decoded: int
    frames_damaged: int


@dataclass
class Part:
    """What one split gave."""

    source: str
    node: str
    expected: int = 0
    rows: Rows = field(default_factory=Rows)
    error: str = ""

    def __sizeof__(self) -> int:
        return self.rows.__sizeof__()

    def report(self) -> FileReport:
        damaged = int(self.rows.frames["damaged"].sum())
        counts = (self.expected, len(self.rows), damaged)
        return FileReport(self.source, self.node, _status(self.error, damaged), self.error, *counts)


def _status(error: str, damaged: int) -> str:
    return "failed" if error else "damaged" if damaged else "ok"


def merge_reports(shares: Iterable[FileReport]) -> list[FileReport]:
    """Add up the splits of each file."""
    reports = []
    for node, group in groupby(sorted(shares, key=lambda s: s.node), lambda s: s.node):
        sources, _, _, errors, *counts = zip(*group, strict=True)
        error, (expected, decoded, damaged) = max(errors), map(sum, counts)
        status = _status(error, damaged)
        reports.append(FileReport(sources[0], node, status, error, expected, decoded, damaged))
    return reports


def trouble(reports: list[FileReport]) -> str:
    """Return one message for all that went wrong, or nothing."""
    failed = [report for report in reports if report.error]
    damaged = [report for report in reports if report.frames_damaged]
    sentences = []
    if failed:
        causes = "; ".join(report.error for report in failed[:3]) + "; ..." * (len(failed) > 3)
        sentences.append(f"{len(failed)} of {len(reports)} files could not be read: {causes}.")
    if damaged:
        count = sum(report.frames_damaged for report in damaged)
        total = sum(report.frames_decoded for report in damaged)
        where = damaged[0].source if len(damaged) == 1 else f"{len(damaged)} files"
        sentences.append(f"{count} of {total} frames are damaged in {where}.")
    return " ".join(sentences)
