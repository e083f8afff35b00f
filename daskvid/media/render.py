"""Bring decoded pictures to an output's layout, with FFmpeg's filters."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import av
from av.filter.graph import Graph

from daskvid.media.frame import Frame
from daskvid.media.hdr import is_hdr
from daskvid.media.layout import Layout, levels_of
from daskvid.media.pixels import Orientation

type Step = tuple[str, str]


def deinterlaced(frames: Iterable[Frame], *, force: bool) -> Iterator[Frame]:
    """Give a whole picture for each frame that is marked as interlaced, or with `force` for all."""

    def kind(frame: Frame) -> Any:
        return (force or frame.av.interlaced_frame) and _signature(frame.av)

    for signature, run in groupby(frames, kind):
        if not signature:
            yield from run
            continue
        graph = _graph(signature, [("bwdif", "mode=send_frame:deint=all")])
        waiting: deque[Frame] = deque()
        for frame in run:
            waiting.append(frame)
            frame.av.pts = frame.number
            graph.vpush(frame.av)
            yield from (waiting.popleft().showing(picture) for picture in _ready(graph))
        graph.vpush(None)
        yield from (waiting.popleft().showing(picture) for picture in _ready(graph))


class Renderer:
    """Turns, scales and converts pictures. One that needs none of that is passed on as it is."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._input: tuple[Any, ...] = ()
        self._graph: Graph | None = None

    def __call__(self, frame: Frame) -> av.VideoFrame:
        layout = self.layout
        if layout.tone_maps and is_hdr(frame.av):  # Scale first: the curve costs by the pixel.
            size = (layout.width, layout.height) if layout.is_resized else frame.size
            frame = frame.showing(frame.image(width=size[0], height=size[1]))
        turn = Orientation() if frame.orientation == layout.orientation else frame.orientation
        if self._input != (key := (_signature(frame.av), turn)):
            steps = self._steps(frame.av, turn)
            self._input, self._graph = key, _graph(key[0], steps) if steps else None
        if self._graph is None:
            return frame.av
        self._graph.vpush(frame.av)
        return self._graph.vpull()

    def _steps(self, picture: av.VideoFrame, turn: Orientation) -> list[Step]:
        layout, colours = self.layout, self.layout.colours
        width, height = turn.turn_size(layout.width, layout.height)
        spare = {picture.width - width, picture.height - height}
        steps: list[Step] = []
        if spare <= {0, 1} and any(spare) and not layout.is_resized:  # Cutting a line blurs none.
            steps.append(("crop", f"{width}:{height}:0:0"))
        is_alike = (picture.format.name, levels_of(picture)) == (
            layout.pix_fmt,
            colours["color_range"],
        )
        if not is_alike or (any(spare) and not steps):
            target = f"out_color_matrix={colours['colorspace']}:out_range={colours['color_range']}"
            steps += [("scale", f"{width}:{height}:{target}"), ("format", layout.pix_fmt)]
        turns = (
            (turn.transpose, ("transpose", "cclock_flip")),
            (turn.flip_x, ("hflip", "")),
            (turn.flip_y, ("vflip", "")),
        )
        steps += [step for is_needed, step in turns if is_needed]
        return [*steps, ("format", layout.pix_fmt)] if steps else []


def _signature(picture: av.VideoFrame) -> tuple[Any, ...]:
    """Return all that a filter graph needs to stay the same."""
    size = f"{picture.width}x{picture.height}"
    return size, picture.format.name, picture.colorspace, picture.color_range


def _graph(signature: tuple[Any, ...], steps: Sequence[Step]) -> Graph:
    graph = Graph()
    graph.threads = 1
    source = "video_size={}:pix_fmt={}:colorspace={}:range={}:time_base=1/25".format(*signature)
    steps = [("buffer", source), *steps, ("buffersink", "")]
    graph.link_nodes(*(graph.add(name, arguments or None) for name, arguments in steps)).configure()
    return graph


def _ready(graph: Graph) -> Iterator[av.VideoFrame]:
    while True:
        try:
            yield graph.vpull()
        except BlockingIOError, EOFError:
            return
