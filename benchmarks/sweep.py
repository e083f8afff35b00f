"""The public calls and commands on four kinds of input, each beside a plain PyAV loop.

Each figure is daskvid's time over the loop's, so lower is better. Imports aren't timed, and no
sidecar is cached. ``python -m benchmarks.sweep [WORDS]`` prints the figures, worst first.
"""

import contextlib
import io
import os
import sys
import tempfile
from itertools import product
from pathlib import Path

import daskvid as dv

from . import plain
from .clips import encoded, many_files, repeated, with_sound
from .peers import CORES, QUICK, local_cluster, side_by_side, unit

#: Each input, and the seconds of it that the calls with a start and a stop work on.
INPUTS = {
    "2 seconds": (lambda: with_sound(encoded(360, 60)), 0, 2),
    "an hour of 720p": (lambda: with_sound(repeated(encoded(720, 300, gop=150), 360)), 1800, 1815),
    "4K HEVC": (lambda: with_sound(encoded(2160, 60, gop=30, codec="libx265")), 0, 2),
    "1,000 tiny files": (lambda: many_files(with_sound(encoded(90, 15)), 1000), 0, 0.5),
}


def corner(frame):
    return frame.gray[0, 0]


def files(source):
    return sorted(source.iterdir()) if source.is_dir() else [source]


def each_video(function):
    return lambda source, out, **window: [function(dv.open(p), **window) for p in files(source)]


def rgb_frames(video, start, stop):
    first, last = (min(round(time * video.fps), len(video)) for time in (start, stop))
    frames = video if last - first == len(video) else map(video.__getitem__, range(first, last))
    return [frame.rgb[0, 0, 0] for frame in frames]


def pixels(video, start, stop):
    return video.to_xarray(width=160)[round(start * 30) : round(stop * 30)].max().compute()


def samples(video, start, stop):
    return video.audio()[round(start * 48_000) : round(stop * 48_000)].max().compute()


def analysis(*analyzers):
    return lambda source, out, **window: dv.analyze(source, *analyzers, **window).compute()


def command(line, *, windowed=True):
    def run(source, out, start, stop):
        from daskvid.cli import main

        window = ["--start", str(start), "--stop", str(stop)] if windowed else []
        for one in [source] if windowed else files(source):
            words = [word.format(source=one, out=out) for word in line.split()]
            with contextlib.redirect_stdout(io.StringIO()):
                main([*words, *window], standalone_mode=False)

    return run


def calls():
    """Return each call, with the loop that does its job."""
    fast = {"preset": "veryfast", "audio": False}
    return {
        "open": (each_video(lambda video, **_: len(video)), plain.count),
        "at": (each_video(lambda v, start, stop: v.at((start + stop) / 2).rgb), plain.one_frame),
        "iterate": (each_video(rgb_frames), plain.rgb),
        "to_xarray": (each_video(pixels), plain.small),
        "audio": (each_video(samples), plain.sound),
        "analyze": (analysis(corner), plain.gray),
        "keyframes": (
            lambda source, out, **_: dv.analyze(source, corner, every="keyframe").compute(),
            plain.keyframes,
        ),
        "built-ins": (analysis(dv.Scenes(), dv.Motion(), dv.Quality()), plain.gray),
        "Loudness": (analysis(dv.Loudness()), plain.sound),
        "to_parquet": (
            lambda source, out, **window: dv.analyze(source, corner, **window).to_parquet(out),
            plain.table,
        ),
        "extract": (
            lambda s, out, **w: dv.extract(s, out / "{stem}-{frame}.jpg", every=30, **w).compute(),
            plain.stills,
        ),
        "transform": (
            lambda s, out, **w: dv.transform(s, out / "{name}", **fast, **w).compute(),
            plain.encode,
        ),
        "info command": (command("info {source}", windowed=False), plain.count),
        "analyze command": (command("analyze {source} -a scenes -o {out}/a.csv"), plain.gray),
        "check command": (command("check {source}"), plain.gray_and_sound),
        "extract command": (
            command("extract {source} {out}/{{stem}}-{{frame}}.jpg --every 30"),
            plain.stills,
        ),
        "transform command": (
            command("transform {source} {out}/{{name}} --preset veryfast --audio none"),
            plain.encode,
        ),
    }


def forget_sidecars(folder):
    from daskvid.media import cache

    os.environ["DASKVID_CACHE"] = folder
    cache._recent.clear()


def measure(name, ours, theirs, client):
    """Return the seconds that daskvid and the loop take."""
    make, start, stop = INPUTS[name]
    source, window = make(), {"start": start, "stop": stop}
    if QUICK:
        window = {"start": 0, "stop": 0.1}

    def in_new_folders(function):
        with tempfile.TemporaryDirectory() as out, tempfile.TemporaryDirectory() as cache:
            forget_sidecars(cache)
            if client:
                client.run(forget_sidecars, cache)
            function(Path(out))

    return side_by_side(
        lambda: in_new_folders(lambda out: ours(source, out, **window)),
        lambda: in_new_folders(lambda out: [theirs(p, out, **window) for p in files(source)]),
        rounds=1 if QUICK else 7 if name == "2 seconds" else 2,
    )


def sweep(words=()):
    """Yield each case whose name has all of `words`, with both times."""
    for scheduler in ("no Client", "Client"):
        cases = [
            (name, call, scheduler)
            for name, call in product(INPUTS, calls())
            if all(word in f"{name} {call} [{scheduler}]" for word in words)
            # These never use a cluster.
            and (scheduler == "no Client" or call not in ("open", "at", "iterate", "info command"))
        ]
        is_local = scheduler == "no Client" or not cases
        with contextlib.nullcontext() if is_local else local_cluster(CORES) as client:
            for case in cases:
                yield case, *measure(case[0], *calls()[case[1]], client)


class Sweep:
    params = (tuple(INPUTS), ("no Client", "Client"))
    param_names = ("input", "scheduler")

    def setup_cache(self):
        return {case: ours / theirs for case, ours, theirs in sweep()}

    setup_cache.timeout = 3600

    @unit("x")
    def track_median(self, ratios, name, scheduler):
        own = sorted(ratio for case, ratio in ratios.items() if case[::2] == (name, scheduler))
        return own[len(own) // 2]

    @unit("x")
    def track_worst(self, ratios, name, scheduler):
        return max(ratio for case, ratio in ratios.items() if case[::2] == (name, scheduler))


if __name__ == "__main__":
    for case, ours, theirs in sorted(sweep(sys.argv[1:]), key=lambda row: row[2] / row[1]):
        print(f"{ours / theirs:6.2f}x {ours:8.3f} s {theirs:8.3f} s  {', '.join(case)}")
