"""Feed mutated files to daskvid, under a cap on memory and on each case's time.

    python -m tests.fuzz.fuzz KIND FIRST_SEED CASES

It prints each case before it starts, so the last line names the one that crashed or hung.
"""

import faulthandler
import os
import resource
import shutil
import sys
import tempfile
import traceback
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path

import av
import numpy as np
import xarray as xr

import daskvid as dv
from daskvid.media import cache as sidecars
from daskvid.media import sidecar
from daskvid.vision.cascade.model import frontal_face_path
from tests.clips import checksum, sequential, write_clip

MAX_BYTES = 6 * 1024**3
MAX_SECONDS = 120
CLIPS = [
    ("mp4", "libx264", "aac"),
    ("mov", "libx265", "pcm_s16le"),
    ("mkv", "libx264", "flac"),
    ("webm", "libvpx-vp9", "libopus"),
    ("ts", "libx264", "aac"),
    ("vob", "mpeg2video", "ac3"),
    ("avi", "mpeg4", "libmp3lame"),
    ("flv", "libx264", "aac"),
    ("wmv", "wmv2", "mp2"),
    ("mxf", "mpeg2video", "pcm_s16le"),
    ("h264", "libx264", None),
    ("ivf", "libsvtav1", None),
]


def mutated(data, random):
    """Flip bytes, cut, zero, drop or repeat a stretch, often near an end, where headers are."""
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 8])):
        near_end = int(random.integers(min(len(data), 1500)))
        at = random.choice([near_end, len(data) - 1 - near_end, random.integers(len(data))])
        stretch = slice(at, at + int(random.choice([1, 4, 50, 2000])))
        match random.integers(8):
            case 0:
                del data[max(at, 1) :]
            case 1:
                data[stretch] = bytes(len(data[stretch]))
            case 2:
                data[stretch] = b"\xff" * len(data[stretch])
            case 3:
                data[stretch] = data[stretch] * int(random.choice([0, 2])) or b"\0"
            case _:
                data[at] ^= 1 << int(random.integers(8))
    return bytes(data)


@cache
def clean(folder, suffix, codec, audio):
    return write_clip(folder / f"clean.{suffix}", codec, frames=40, gop=10, audio=audio)


def sequential_count(path):
    """Return how many frames a loop gives that carries on past errors, or None if it can't."""
    count = 0
    with suppress(av.FFmpegError, ValueError), path.open("rb") as file, av.open(file) as container:
        if not (stream := container.streams.best("video")):
            return None
        stream.cctx.thread_count = 1
        for packet in container.demux(stream):
            with suppress(av.FFmpegError):
                count += len(packet.decode())
        return count
    return None


def video(folder, seed, random):
    original = clean(folder, *CLIPS[seed % len(CLIPS)])
    (path := folder / "case").write_bytes(mutated(original.read_bytes(), random))
    sidecar.SMALL_BYTES = int(random.choice([0, 2**30]))
    with suppress(dv.VideoError):
        opened = dv.open(path)
        ds = dv.analyze(path, checksum, lambda frame: frame.gray[0, 0], split="2kB").compute()
        assert ds.frame.values.tolist() == list(range(len(opened)))
        assert (np.diff(ds.time) > 0).all()
        assert np.isfinite(ds.duration).all()
        # A broken audio table can stop a plain loop early, though the video is whole.
        is_whole = ds.checksum.values.tolist() == sequential(original)
        assert ds.damaged.any() or is_whole or sequential_count(path) in (len(opened), None)
        assert len(dv.analyze(path, checksum, every=7).compute().frame) == -(-len(opened) // 7)
        dv.analyze(path, checksum, every="keyframe").compute()
        assert opened[-1].rgb.ndim == 3
        assert opened.audio().values.ndim == 2


def sidecar_entry(folder, seed, random):
    path = clean(folder, *CLIPS[seed % len(CLIPS)])
    sidecars._KEPT_IN_MEMORY = 0
    shutil.rmtree(sidecars.folder(), ignore_errors=True)
    expected = dv.analyze(path, checksum).compute()
    for entry in sidecars.folder().iterdir():
        entry.write_bytes(mutated(entry.read_bytes(), random))
    xr.testing.assert_identical(dv.analyze(path, checksum).compute(), expected)


def checkpoint(folder, seed, random):
    def job():
        return dv.analyze(clean(folder, *CLIPS[0]), checksum, split="3kB", checkpoint=kept)

    shutil.rmtree(kept := folder / "kept", ignore_errors=True)
    expected = job().compute()
    victim = random.choice(sorted(path for path in kept.rglob("*") if path.is_file()))
    victim.write_bytes(mutated(victim.read_bytes(), random))
    try:
        xr.testing.assert_identical(job().compute(), expected)
    except ValueError as error:
        assert victim.suffix == ".json"
        assert "kept" in str(error)


def cascade(folder, seed, random):
    words = frontal_face_path().read_text().split(" ")
    numbers = [i for i, word in enumerate(words) if word.strip().lstrip("-").isdecimal()]
    for i in random.choice(numbers[-400:] if seed % 3 else numbers, 2):
        words[i] = random.choice(["0", "-1", "1", "7", "25", "1e9", "2147483648", "9" * 30, ""])
    data = " ".join(words).encode()
    (path := folder / "cascade.xml").write_bytes(data if seed % 2 else mutated(data, random))
    try:
        faces = dv.Faces(path)
    except ValueError as error:
        assert "cascade.xml" in str(error)
    else:
        assert dv.analyze(clean(folder, *CLIPS[0]), faces, every=20).compute().sizes["frame"] == 2


KINDS = {"video": video, "sidecar": sidecar_entry, "checkpoint": checkpoint, "cascade": cascade}


def main(kind, first, cases):
    with suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    faulthandler.enable()
    warnings.simplefilter("ignore", dv.DamageWarning)
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DASKVID_CACHE"] = f"{folder}/cache"
        for seed in range(first, first + cases):
            print(kind, seed, flush=True)
            faulthandler.dump_traceback_later(MAX_SECONDS, exit=True)
            try:
                KINDS[kind](Path(folder), seed, np.random.default_rng(seed))
            except Exception:
                failures += 1
                print(f"FAILED {kind} {seed}\n{traceback.format_exc(-2)}", file=sys.stderr)
    return failures > 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], *map(int, sys.argv[2:])))
