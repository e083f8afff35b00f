"""Each job of the sweep as one would write it with PyAV alone, with FFmpeg's threads on."""

import av
import pandas as pd


def frames(path, start=0, stop=float("inf"), skip="DEFAULT"):
    with av.open(path) as container:
        stream = container.streams.video[0]
        stream.cctx.thread_type, stream.cctx.skip_frame = "AUTO", skip
        if start:
            container.seek(int(start / stream.time_base), stream=stream)
        for frame in container.decode(stream):
            if frame.time >= stop:
                return
            if frame.time >= start:
                yield frame


def count(path, out, **window):
    with av.open(path) as container:
        return sum(1 for packet in container.demux(video=0) if packet.size)


def one_frame(path, out, start, stop):
    return next(frames(path, (start + stop) / 2)).to_ndarray(format="rgb24")


def rgb(path, out, **window):
    return [frame.to_ndarray(format="rgb24")[0, 0, 0] for frame in frames(path, **window)]


def gray(path, out, **window):
    return [frame.to_ndarray(format="gray")[0, 0] for frame in frames(path, **window)]


def keyframes(path, out, **window):
    return gray(path, out, skip="NONKEY")


def table(path, out, **window):
    pd.DataFrame({"gray": gray(path, out, **window)}).to_parquet(out / f"{path.stem}.parquet")


def small(path, out, **window):
    size = {"width": 160, "height": 90}
    return [frame.to_ndarray(format="rgb24", **size).max() for frame in frames(path, **window)]


def sound(path, out, start, stop):
    with av.open(path) as container:
        container.seek(int(start * av.time_base))
        peaks = []
        for frame in container.decode(audio=0):
            if frame.time >= stop:
                break
            peaks.append(frame.to_ndarray().max())
        return peaks


def gray_and_sound(path, out, **window):
    return gray(path, out, **window), sound(path, out, **window)


def stills(path, out, **window):
    for number, frame in enumerate(frames(path, **window)):
        if number % 30 == 0:
            frame.to_image().save(out / f"{path.stem}-{number}.jpg", quality=95)


def encode(path, out, **window):
    with av.open(out / path.name, "w") as container:
        stream = container.add_stream("libx264", 30, options={"preset": "veryfast"})
        stream.cctx.thread_type = "AUTO"
        for number, frame in enumerate(frames(path, **window)):
            if not number:
                stream.cctx.width, stream.cctx.height = frame.width, frame.height
            frame.pict_type = 0
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
