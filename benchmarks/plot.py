"""Draw asv's latest results beside the papers' figures: ``python -m benchmarks.plot OUT.svg``."""

import json
import sys
from ast import literal_eval
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from .peers import CORES

OURS, THEIRS = "#0072b2", "#d55e00"
#: The first paper's speedups, by cores.
FIGURE_11 = {"faces": {12: 11, 48: 40.6}, "surf": {12: 8, 48: 29.1}}
#: Its speedups on 48 cores, from 128 MB splits, of which there were 14, to 32 MB.
FIGURES_9_AND_10 = {"faces": 3.55, "surf": 3.60}
#: The second paper's seconds for half an hour of video, with fixed and with balanced splits.
TABLE_2 = {1: (921, 814), 10: (3686, 772), 100: (4910, 754)}


def latest_results():
    """Return each benchmark's values by their parameters."""
    files = Path(__file__).parents[1].glob(".asv/results/*/*-*.json")
    saved = json.loads(max(files, key=lambda path: path.stat().st_mtime).read_text())
    results = {}
    for name, row in saved["results"].items():
        columns = dict(zip(saved["result_columns"], row, strict=False))
        cases = product(*(map(literal_eval, values) for values in columns["params"]))
        results[name] = dict(zip(cases, columns["result"] or (), strict=False))
    return results


def scaling(axes, results):
    measured = results["papers.Figure11.track_speedup"]
    for name, marker in (("faces", "o"), ("surf", "s")):
        ours = {cores: value for (job, cores), value in measured.items() if job == name}
        axes.plot(ours.keys(), ours.values(), marker, color=OURS, label=f"daskvid, {name}")
        theirs = FIGURE_11[name]
        axes.plot(theirs.keys(), theirs.values(), marker, color=THEIRS, label=f"paper, {name}")
    shares = results["scale.Simulated.track_efficiency"]
    cores = [n for (n,) in shares if n <= 48]
    speedups = [n * shares[n,] for n in cores]
    axes.plot(cores, speedups, "o", color=OURS, fillstyle="none", label="daskvid, SIMULATED faces")
    axes.axline((1, 1), (48, 48), color="0.8", zorder=0)
    axes.set(xscale="log", yscale="log", title="Scaling (fig. 11)", xlabel="cores")
    axes.set_xticks(ticks := [1, 2, 12, 24, 48], map(str, ticks))
    axes.set_yticks(ticks, map(str, ticks))
    axes.set_ylabel("speedup")


def bars(axes, title, labels, ours, theirs, their_size):
    places = np.arange(len(labels))
    for shift, values, color, label in (
        (-0.2, ours, OURS, f"daskvid, {CORES} cores"),
        (0.2, theirs, THEIRS, f"paper, {their_size}"),
    ):
        axes.bar_label(axes.bar(places + shift, values, 0.4, color=color, label=label), fmt="%.2f")
    axes.set_xticks(places, labels)
    axes.set(title=title, ylabel="speedup")
    axes.margins(y=0.3)


def main(out):
    results = latest_results()
    plt.rcParams |= {"svg.fonttype": "none", "font.size": 9}
    figure, (first, second, third) = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
    scaling(first, results)

    by_size = results["papers.Figures9And10.track_speedup"]
    ours = [max(v for (job, _), v in by_size.items() if job == name) for name in FIGURES_9_AND_10]
    labels, theirs = list(FIGURES_9_AND_10), list(FIGURES_9_AND_10.values())
    bars(second, "Best split size over too few (figs. 9, 10)", labels, ours, theirs, "48 cores")

    ours = [results["papers.Table2.track_speedup"][gop,] for gop in TABLE_2]
    theirs = [fixed / balanced for fixed, balanced in TABLE_2.values()]
    labels = [f"GOP {gop}" for gop in TABLE_2]
    bars(third, "Balanced over fixed splits (table 2)", labels, ours, theirs, "5 nodes")
    for axes in figure.axes:
        axes.legend(loc="lower right" if axes is first else "upper left", frameon=False)
    figure.savefig(out, metadata={"Date": None})


if __name__ == "__main__":
    main(sys.argv[1])
