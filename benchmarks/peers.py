"""What daskvid is measured against, and how both sides are timed."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av

CORES = os.process_cpu_count()
#: With DASKVID_BENCHMARK_QUICK, clips are short and timed once: that only shows that all runs.
QUICK = bool(os.environ.get("DASKVID_BENCHMARK_QUICK"))
ROUNDS = 1 if QUICK else 3


def unit(name):
    """Set the unit that asv prints for a `track_` function."""

    def label(function):
        function.unit = name
        return function

    return label


def side_by_side(*functions, rounds=ROUNDS):
    """Return each function's best time. They take turns, so a busy spell hits all alike."""
    times = [[] for _ in functions]
    for _ in range(rounds):
        for function, own in zip(functions, times, strict=True):
            start = time.perf_counter()
            function()
            own.append(time.perf_counter() - start)
    return [min(own) for own in times]


def seconds(function, rounds=ROUNDS):
    return side_by_side(function, rounds=rounds)[0]


def in_new_process(script, *arguments):
    """Return the number that `script` prints."""
    return float(subprocess.check_output([sys.executable, "-c", script, *map(str, arguments)]))


def local_cluster(workers, **options):
    from distributed import Client

    options |= {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return Client(n_workers=workers, threads_per_worker=1, **options)


def pyav_loop(path, function=None, *, threads=0):
    """Apply `function` to each frame in the plain way, with FFmpeg's own threads unless told."""
    with av.open(path) as container:
        stream = container.streams.best("video")
        stream.cctx.thread_type, stream.cctx.thread_count = "AUTO", threads
        return [function and function(frame) for frame in container.decode(stream)]


def decode_on_every_core(path):
    """Decode the whole file once on each core, with one thread each."""
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(lambda _: pyav_loop(path, threads=1), range(CORES)))


def decode_limit(path):
    """Return the seconds that the file would take if bare decoders shared it perfectly."""
    return seconds(lambda: decode_on_every_core(path)) / CORES


def peer(name, *arguments):
    """Run a function of tools/peer.py. Return its seconds and its result.

    Those libraries live in an environment of their own, as OpenCV's two wheels can't share one.
    """
    if not (python := os.environ.get("DASKVID_PEERS_PYTHON")):
        raise NotImplementedError("DASKVID_PEERS_PYTHON is not set")
    script = Path(__file__).parent / "tools" / "peer.py"
    run = subprocess.run(
        [python, script, name, *map(str, arguments)], stdout=subprocess.PIPE, check=True
    )
    if (answer := json.loads(run.stdout.splitlines()[-1])) is None:
        raise NotImplementedError(f"{name} is not installed")
    return answer
