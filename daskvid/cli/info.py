"""``daskvid info``: a file's streams, GOPs and split plan."""

import json
from statistics import median
from typing import TYPE_CHECKING, Any

import click

import daskvid
from daskvid.cli import options
from daskvid.cli.console import say, say_table
from daskvid.errors import AudioOnlyError
from daskvid.results.text import counted

if TYPE_CHECKING:
    from daskvid.engine.video import Video

_LISTED_SPLITS = 20


@click.command()
@click.argument("source", metavar="VIDEO")
@options.together(options.as_json, options.stream, options.split, options.on_cluster)
def info(source: str, as_json: bool, stream: int | None, split: str) -> None:
    """Show a file's streams and GOPs, and how a job would split it."""
    video = daskvid.open(source, stream=stream)
    facts = {"source": video.source, "bytes": video._source.size, **_container(video)}
    try:
        facts |= _video(video, split)
    except AudioOnlyError:
        facts |= {"video": None, "gops": [], "splits": []}
    if as_json:
        click.echo(json.dumps(facts, indent=2))
    else:
        _say(video, facts)


def _container(video: Video) -> dict[str, Any]:
    from daskvid.media.container import open_container
    from daskvid.media.fetch import SourceFile

    with open_container(SourceFile(video._source, read_ahead=False)) as container:
        return {"format": container.format.long_name, "streams": [*map(_stream, container.streams)]}


def _stream(stream: Any) -> dict[str, Any]:
    codec = stream.cctx
    facts = {
        "index": stream.index,
        "type": stream.type,
        "codec": codec and codec.codec.canonical_name,
    }
    if codec and stream.type == "video":
        facts |= {"width": codec.width, "height": codec.height, "pixel_format": codec.pix_fmt}
    elif codec and stream.type == "audio":
        facts |= {"sample_rate": codec.sample_rate, "layout": codec.layout.name}
    return facts | {"language": stream.language if stream.language != "und" else None}


def _video(video: Video, split: str) -> dict[str, Any]:
    def span(part: Any) -> dict[str, Any]:
        ranges = {"frames": part.frames, "bytes": part.bytes}
        return {name: [values.start, values.stop] for name, values in ranges.items()}

    names = ("codec", "width", "height", "duration", "fps", "timecode")
    facts = {name: getattr(video, name) for name in names}
    facts |= {"frames": len(video), "start_time": video.start_time and video.start_time.isoformat()}
    splits = video.splits(split).compute()
    return {
        "video": facts,
        "gops": [span(gop) for part in splits for gop in part.gops],
        "splits": [{**span(part), "gops": len(part.gops)} for part in splits],
    }


def _say(video: Video, facts: dict[str, Any]) -> None:
    from dask.utils import format_bytes

    say(video.source)
    lines = [("Container", f"{facts['format']}, {format_bytes(facts['bytes'])}")]
    lines += [(name, str(value)) for name, value in video._facts().items() if value is not None]
    if lengths := [len(range(*gop["frames"])) for gop in facts["gops"]]:
        spread = f"{min(lengths):,} to {max(lengths):,} frames, median {median(lengths):,g}"
        lines.append(("GOP length", spread))
    say_table(lines)

    say("Streams")
    say_table((s["index"], s["type"], s["codec"] or "", _details(s)) for s in facts["streams"])
    if splits := facts["splits"]:
        say(counted(len(splits), "split"))
        say_table(
            (
                f"frames {part['frames'][0]}-{part['frames'][1] - 1}",
                counted(part["gops"], "GOP"),
                f"{format_bytes(len(range(*part['bytes'])))} from byte {part['bytes'][0]:,}",
            )
            for part in splits[:_LISTED_SPLITS]
        )
        if len(splits) > _LISTED_SPLITS:
            say(f"  and {len(splits) - _LISTED_SPLITS:,} more, which --json lists")


def _details(stream: dict[str, Any]) -> str:
    details = [stream["language"]]
    if "width" in stream:
        details[:0] = f"{stream['width']}x{stream['height']}", stream["pixel_format"]
    elif "layout" in stream:
        details[:0] = f"{stream['sample_rate']} Hz", stream["layout"]
    return ", ".join(filter(None, details))
