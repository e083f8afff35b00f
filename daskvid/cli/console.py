"""What the command line says, and how it ends."""

import os
import re
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from daskvid.results.text import printable

#: Exit statuses: a file has faults or could not be read; the command failed; Ctrl-C.
FAULTS, FAILED, INTERRUPTED = 1, 2, 130
#: After Ctrl-C, running tasks get this long to tidy up.
_GRACE_SECONDS = 0.7
#: The library raises these with a message that needs no type in front of it.
_PLAIN_ERRORS = (ImportError, IndexError, OSError, RuntimeError, TypeError, ValueError)


class Failure(click.ClickException):
    """Ends the command with one line."""

    exit_code = FAILED


class PlainSpokenGroup(click.Group):
    """A group whose errors and warnings are one line each, and which Ctrl-C ends at once."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _in_one_line(traceback=False):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _in_one_line(traceback=ctx.params["traceback"]), warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return super().invoke(ctx)


@contextmanager
def _in_one_line(*, traceback: bool) -> Iterator[None]:
    try:
        yield
    except click.exceptions.Exit, click.exceptions.NoArgsIsHelpError, BrokenPipeError:
        raise
    except click.ClickException as error:
        raise Failure(_one_line(error.format_message())) from None
    except KeyboardInterrupt:
        # Python waits for its threads before it exits, however long an analyzer takes.
        deadline = threading.Timer(_GRACE_SECONDS, os._exit, [INTERRUPTED])
        deadline.daemon = True
        deadline.start()
        raise click.exceptions.Exit(INTERRUPTED) from None
    except Exception as error:
        if traceback:
            raise
        raise Failure(_one_line(_explain(error))) from None


def _explain(error: Exception) -> str:
    message = str(error)
    if isinstance(error, OSError) and error.filename and error.strerror:
        message = f"{error.filename}: {error.strerror}"
    elif not (message and isinstance(error, _PLAIN_ERRORS)):
        message = f"{type(error).__name__}: {message}".removesuffix(": ")
    notes = [f"({note})" for note in getattr(error, "__notes__", ())]
    return " ".join([message.replace("overwrite=True", "--overwrite"), *notes])


def _one_line(message: str) -> str:
    from daskvid.media.source import without_credentials

    message = re.sub(r"\w+://[^\s'\"]+", lambda url: without_credentials(url[0]), message)
    return printable(" ".join(line.strip() for line in message.splitlines()))


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    from tqdm import tqdm

    with tqdm.external_write_mode():  # Not in the middle of a progress bar.
        click.echo(f"Warning: {_one_line(str(message))}", err=True)


def compute(job: Any) -> Any:
    """Return a job's result. On a terminal, show its progress meanwhile."""
    from tqdm import tqdm

    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which Ctrl-C would report as leaked.
    return job.compute(progress=None)


def say(text: str = "") -> None:
    """Print a line, in which a file's name or a label can't drive the terminal."""
    click.echo(printable(text))


def say_table(rows: Iterable[Sequence[object]], indent: str = "  ") -> None:
    """Print rows with their columns lined up."""
    cells = [[printable(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say(indent + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip())
