"""The options that several commands share."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any

import click

from daskvid.cli.console import Failure

type Command = Callable[..., Any]

_MAX_LISTED_FRAMES = 10**7


def together(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Return one decorator that applies several, listed in the order of the help."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def parse_frames(text: str) -> slice | list[int]:
    """Read ``10,250,300-310``, whose ranges include their ends, or a slice as Python has it."""
    if bounds := re.fullmatch(
        r"(0|-?[1-9]\d*)?:(0|-?[1-9]\d*)?(?::([1-9]\d*)?)?", re.sub(r"\s*:\s*", ":", text.strip())
    ):
        return slice(*(int(bound) if bound else None for bound in bounds.groups()))
    numbers: list[int] = []
    for item in re.split(r"[,;\s]+", re.sub(r"(?<=\d)\s*[-\u2013]\s*", "-", text).strip(" ,;[]")):
        # No leading zeros, so that "1,000" is not taken for the frames 1 and 0.
        if not (match := re.fullmatch(r"(0|-?[1-9]\d*)|(\d+)-(\d+)", item)):
            raise ValueError(f"{text!r} is not frame numbers such as 10,250 or 100-199 or 0:500:5")
        first, last = int(match[1] or match[2]), int(match[1] or match[3])
        if not 0 <= last - first < _MAX_LISTED_FRAMES:
            raise ValueError(f"{item} must ascend, by fewer than {_MAX_LISTED_FRAMES:,} frames")
        numbers += range(first, last + 1)
    return numbers


def parse_region(text: str) -> tuple[int, ...]:
    """Read ``x,y,width,height``."""
    if not re.fullmatch(r"\d+(?:[,\s]+\d+){3}", text.strip(" ()[]")):
        raise ValueError(f"{text!r} is not x,y,width,height in pixels, such as 0,620,1280,100")
    return tuple(map(int, re.findall(r"\d+", text)))


def _one_or_list(ctx: click.Context, param: click.Parameter, given: Sequence[str]) -> Any:
    return given[0] if len(given) == 1 else list(given)


sources = click.argument(
    "source", metavar="VIDEO...", nargs=-1, required=True, callback=_one_or_list
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace outputs that exist.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
stream = click.option("--stream", type=int, help="Which video stream, from 0. [default: the best]")
split = click.option(
    "--split", default="auto", metavar="SIZE", help="auto, file, or a size such as 32MB."
)
errors = click.option(
    "--errors",
    type=click.Choice(["mark", "raise"], case_sensitive=False),
    default="mark",
    help="Whether to go on past damage, or stop. [default: mark]",
)
checkpoint = click.option(
    "--checkpoint", metavar="FOLDER", help="Keep finished work here, so that a rerun resumes."
)
window = together(
    click.option("--start", metavar="TIME", help="Begin here: 90, 1:30 or 1m30s."),
    click.option("--stop", metavar="TIME", help="End before this time."),
)
selection = together(
    click.option(
        "--every", default="1", metavar="STEP", help="Sample: 5 (frames), 1s, 2fps or keyframe."
    ),
    window,
    click.option(
        "--frames", type=parse_frames, metavar="LIST", help="Only these: 10,250 or 100-199."
    ),
)


def on_cluster(command: Command) -> Command:
    """Add ``--scheduler`` and ``--yarn``, and run the command with a Client if one is given."""

    @click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's cluster.")
    @click.option("--yarn", metavar="SPEC", help="Run on YARN, as this launch spec describes.")
    @wraps(command)
    def run(*, scheduler: str | None, yarn: str | None, **arguments: Any) -> Any:
        if scheduler is None and yarn is None:
            return command(**arguments)
        with _client(scheduler, yarn):
            return command(**arguments)

    return run


@contextmanager
def _client(scheduler: str | None, spec: str | None) -> Iterator[None]:
    if scheduler is not None and spec is not None:
        raise Failure("Give --scheduler or --yarn, not both")
    if not (scheduler or spec or "").strip():  # Client("") would start a cluster of its own.
        raise Failure("--scheduler needs an address, and --yarn a file")

    from distributed import Client

    with ExitStack() as stack:
        if spec is not None:
            from daskvid.yarn import YarnCluster

            cluster = stack.enter_context(YarnCluster.from_spec(spec))
            if not cluster.workers:
                raise Failure(f"{spec} asks for no workers: set n_workers in it")
            stack.enter_context(Client(cluster))
        elif not stack.enter_context(Client(str(scheduler).strip())).nthreads():
            click.echo("Waiting for the scheduler to get workers.", err=True)
        try:
            yield
        except KeyboardInterrupt:
            # A Client that closes in the middle of a job logs a traceback for each wait it drops.
            logging.getLogger("asyncio").disabled = True
            raise
