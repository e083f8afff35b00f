"""The videos that benchmarks read. Each is made once, and kept in the user's cache folder."""

import os
from fractions import Fraction
from itertools import chain, cycle, islice
from pathlib import Path

import av
import numpy as np
import platformdirs

import daskvid as dv
from daskvid.cli.demo import demo_frames

from .peers import QUICK

FOLDER = platformdirs.user_cache_path("daskvid-benchmarks")
FOOTAGE = Path(__file__).parents[2] / "shared" / "media" / "footage"
_REAL = (
    "faces_mpf_five-second-marathon-clip.mkv",
    "faces_mpf_video_02.mp4",
    "cuts_psd_testvideo.mp4",
)


def pictures():
    """Yield real footage where it is at hand, and otherwise the demo's moving photographs."""
    if not FOOTAGE.is_dir():
        yield from (av.VideoFrame.from_ndarray(image) for image in demo_frames(600))
    for name in _REAL if FOOTAGE.is_dir() else ():
        with av.open(FOOTAGE / name) as container:
            yield from islice(container.decode(video=0), 200)


def made(name, make):
    """Return the path of the clip `name`, calling `make` with a temporary path if it is new."""
    path = FOLDER / name
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        make(part := path.with_stem(f"part-{path.stem}"))
        part.replace(path)
    return path


def encoded(height, frames, *, gop=60, codec="libx264", suffix="mp4", bit_rate=None):
    """Return 16:9 video at 30 frames a second, and 2.5 Mb/s for each 720p of area."""
    frames = min(frames, 40 if height <= 720 else 4) if QUICK else frames

    def make(path):
        with av.open(path, "w") as container:
            options = {"preset": "medium" if height <= 720 else "veryfast", "g": str(gop)}
            options |= {"x265-params": "log-level=none"} if codec == "libx265" else {}
            stream = container.add_stream(codec, 30, options=options)
            context = stream.cctx
            context.width, context.height = height * 16 // 9 // 2 * 2, height
            context.bit_rate = bit_rate or int(2.5e6 * (height / 720) ** 1.5)
            context.thread_type = "FRAME"
            endless = chain.from_iterable(make() for make in cycle([pictures]))
            for number, picture in enumerate(islice(endless, frames)):
                frame = picture.reformat(
                    context.width, context.height, "yuv420p", dst_color_range="MPEG"
                )
                frame.pts, frame.time_base, frame.pict_type = number, Fraction(1, 30), 0
                container.mux(stream.encode(frame))
            container.mux(stream.encode())

    return made(f"{height}p-{frames}-gop{gop}-{codec}-{bit_rate}.{suffix}", make)


def repeated(path, times, suffix="mp4"):
    """Return `path` played `times` over, by copying its packets."""
    times = min(times, 2) if QUICK else times

    def make(out):
        with av.open(out, "w") as joined:
            stream, offset = None, 0
            for _ in range(times):
                with av.open(path) as part:
                    video = part.streams.video[0]
                    stream = stream or joined.add_stream_from_template(video)
                    for packet in part.demux(video):
                        if packet.size:
                            packet.pts, packet.dts = packet.pts + offset, packet.dts + offset
                            packet.stream = stream
                            joined.mux(packet)
                    offset += video.duration

    return made(f"{path.stem}-x{times}.{suffix}", make)


def many_files(clip, count):
    """Return a folder of `count` links to one clip."""
    count = min(count, 20) if QUICK else count

    def make(folder):
        folder.mkdir()
        for i in range(count):
            os.link(clip, folder / f"{i:05}.mp4")

    return made(f"files-{count}-{clip.stem}", make)


def with_sound(path):
    """Return `path` with an AAC track of noise."""

    def make(out):
        with av.open(path) as old, av.open(out, "w") as new:
            video = new.add_stream_from_template(old.streams.video[0])
            audio = new.add_stream("aac", 48_000)
            noise = np.random.default_rng(0).normal(0, 0.05, (2, 47 * 1024)).astype(np.float32)
            frame, count = av.AudioFrame.from_ndarray(noise, "fltp", "stereo"), 0
            frame.sample_rate = 48_000
            second = cycle([*audio.encode(frame), *audio.encode()][1:])
            for packet in filter(lambda packet: packet.size, old.demux(video=0)):
                while count * 1024 < (packet.dts + 3 * packet.duration) * packet.time_base * 48_000:
                    sound = next(second)
                    sound.pts = sound.dts = count * 1024
                    new.mux(sound)
                    count += 1
                packet.stream = video
                new.mux(packet)

    return made(f"{path.stem}-sound.mp4", make)


def footage_720p():
    """Return 18 seconds of 720p H.264, or the video that DASKVID_BENCHMARK_VIDEO names."""
    own = os.environ.get("DASKVID_BENCHMARK_VIDEO")
    return Path(own).expanduser() if own else encoded(720, 540)


def gray_frames(path, count):
    """Return `count` frames from all along a video."""
    video = dv.open(path)
    return [frame.gray for frame in video[:: max(1, len(video) // count)][:count]]
