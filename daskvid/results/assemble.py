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
    # A file with no selected frame takes its variables from the others.
    layout = next((part.rows.slice(0, 0) for part in parts if len(part.rows)), Rows())
    by_node: defaultdict[str, list[Rows]] = defaultdict(lambda: [layout])
    for part in parts:
        by_node[part.node].append(part.rows)
    datasets = {
        r.node: to_dataset(Rows.concat(by_node[r.node]), {"source": r.source, **attrs})
        for r in reports
        if r.frames_decoded or not r.error
    }
    return to_tree(datasets, reports, attrs) if is_archive else datasets[reports[0].node]
