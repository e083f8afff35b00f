"""Put the splits' parts together as one result."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr

from daskvid.results.dataset import to_dataset, to_tree
from daskvid.results.files import FileReport, Part
from daskvid.results.rows import Rows


def assemble(
    parts: Sequence[Part], reports: Sequence[FileReport], attrs: Mapping[str, Any], is_archive: bool
) -> xr.Dataset | xr.DataTree:
    """Return a Dataset for one file, or for an archive a node for each file that has rows."""
    by_node = defaultdict(list)
    for part in parts:
        by_node[part.node].append(part.rows)
    datasets = {
        report.node: to_dataset(
            Rows.concat(by_node[report.node]), {"source": report.source, **attrs}
        )
        for report in reports
        if report.frames_decoded or not report.error
    }
    return to_tree(datasets, reports, attrs) if is_archive else datasets[reports[0].node]
