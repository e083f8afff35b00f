"""The experiments of both papers, at this machine's scale.

First paper: Yoon et al., Distributed Video Decoding on Hadoop. Its section 6.4 is
`reading.Indexing`, and its GPU-bound SURF is in `surf`. Second paper: Schmidt and Rella,
An Approach for Processing Large and Non-Uniform Media Objects on MapReduce-based Clusters.
"""

import math
import os
import sys
from fractions import Fraction
from itertools import islice

import av
import fsspec
from distributed import Client

import daskvid as dv

from .clips import footage_720p, gray_frames, made, pictures
from .peers import CORES, QUICK, local_cluster, side_by_side, unit

WORKERS = sorted({2**n for n in range(CORES.bit_length())} | {CORES})


def application(name):
    """Return the first paper's face detection or SURF search, compiled and ready."""
    target = gray_frames(footage_720p(), 1)[0][200:520, 480:800]
    analyzer = dv.Faces() if name == "faces" else dv.Find(target)
    dv.analyze(footage_720p(), analyzer, frames=[0]).compute()
    return analyzer


def file_against_auto(source, analyzer, split="file"):
    """Return how many times as long `split` takes as splits that are balanced by work."""
    theirs, ours = side_by_side(
        *(lambda s=s: dv.analyze(source, analyzer, split=s).compute() for s in (split, "auto")),
        rounds=1 if QUICK else 2,
    )
    return theirs / ours


class Figure8:
    """A task for each file, against GOP splits."""

    params = (1, 2, 3, 4)
    param_names = ("files",)

    @unit("x")
    def track_speedup(self, files):
        clip = footage_720p().resolve()
        name = f"{clip.stat().st_size}-{clip.name}"
        copies = [made(f"copy{i}-{name}", lambda path: path.symlink_to(clip)) for i in range(files)]
        return file_against_auto(copies, application("faces"))


class Figures9And10:
    """Fixed byte ranges of falling size, against one range for the whole file."""

    params = (("faces", "surf"), (2, 3, 4, 9))
    param_names = ("application", "splits")

    @unit("x")
    def track_speedup(self, name, splits):
        path, analyzer = footage_720p(), application(name)
        sizes = (path.stat().st_size, math.ceil(path.stat().st_size / splits))
        whole, cut = side_by_side(
            *(lambda s=s: dv.analyze(path, analyzer, split=s).compute() for s in sizes), rounds=1
        )
        return whole / cut


def speedup(source, analyzer, client):
    """Return how many times as fast the cluster is as one thread on the local file."""
    with client.as_current():
        dv.analyze(source, analyzer, every="keyframe", split=1).compute()
        alone, together = side_by_side(
            lambda: dv.analyze(footage_720p(), analyzer, split="file").compute(scheduler="sync"),
            lambda: dv.analyze(source, analyzer).compute(),
            rounds=1 if QUICK else 2,
        )
    return alone / together


class Figure11:
    params = (("faces", "surf"), WORKERS)
    param_names = ("application", "workers")

    @unit("x")
    def track_speedup(self, name, workers):
        analyzer = application(name)
        with local_cluster(workers) as client:
            return speedup(footage_720p(), analyzer, client)


class Figure11OnYarn:
    """The same over HDFS. Run asv through ``cluster/local-hadoop/hadoop exec``."""

    params = (("faces", "surf"), (1, 2))
    param_names = ("application", "workers")

    def setup(self, name, workers):
        if "DASKVID_LOCAL_HADOOP" not in os.environ:
            raise NotImplementedError("needs the local Hadoop")

    @unit("x")
    def track_speedup(self, name, workers):
        from daskvid.yarn import YarnCluster

        analyzer, url = application(name), f"hdfs:///benchmarks/video{footage_720p().suffix}"
        with fsspec.open(url, "wb") as file:
            file.write(footage_720p().read_bytes())
        options = {"n_workers": workers, "worker_memory": "2 GiB", "scheduler_memory": "1 GiB"}
        with YarnCluster(f"venv://{sys.prefix}", **options) as cluster, Client(cluster) as client:
            client.wait_for_workers(workers)
            return speedup(url, analyzer, client)


def mpeg4_avi(gop, rates):
    """Return MPEG-4 in AVI at 25 frames a second, as in the second paper.

    It has a stretch of equal length at each of the bit `rates`.
    """
    frames = (100 if QUICK else 2400) // len(rates)

    def make(path):
        with av.open(path, "w") as container:
            stream = container.add_stream("mpeg4", 25)
            stream.cctx.width, stream.cctx.height = 480, 270
            stills = [p.reformat(480, 270, "yuv420p") for p in islice(pictures(), 500)]
            for part, rate in enumerate(rates):
                encoder = av.CodecContext.create("mpeg4", "w")
                encoder.width, encoder.height, encoder.pix_fmt = 480, 270, "yuv420p"
                encoder.time_base, encoder.bit_rate = Fraction(1, 25), rate
                encoder.options = {"g": str(gop), "sc_threshold": "1000000000", "qmin": "1"}
                for number in range(part * frames, (part + 1) * frames):
                    still = stills[number % len(stills)]
                    still.pts, still.time_base, still.pict_type = number, encoder.time_base, 0
                    for packet in encoder.encode(still):
                        packet.stream = stream
                        container.mux(packet)

    return made(f"mpeg4-{frames}-gop{gop}-{'-'.join(map(str, rates))}.avi", make)


class Table2:
    """Fixed blocks against balanced splits, at the paper's bit rates.

    Its half-hour files had 8.4, 1.5 and 1.2 blocks of 64 MB. The block here keeps that proportion.
    """

    RATES = ((1, 2_380_000), (10, 436_000), (100, 341_000))
    params = (1, 10, 100)
    param_names = ("gop",)

    @unit("x")
    def track_speedup(self, gop):
        paths = {length: mpeg4_avi(length, [rate]) for length, rate in self.RATES}
        block = round(paths[1].stat().st_size / 8.4)
        return file_against_auto(paths[gop], application("faces"), block)


@unit("x")
def track_speedup_where_the_bit_rate_varies_tenfold():
    """Against equal byte ranges, one for each core."""
    path = mpeg4_avi(10, [400_000, 4_000_000])
    return file_against_auto(path, application("faces"), math.ceil(path.stat().st_size / CORES))
