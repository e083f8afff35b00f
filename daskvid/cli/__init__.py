"""The ``daskvid`` command.

Its modules import only click until a command runs, so that ``--help`` answers at once.
"""

import click

import daskvid
from daskvid.cli.analyze import analyze, demo
from daskvid.cli.check import check
from daskvid.cli.console import PlainSpokenGroup
from daskvid.cli.info import info
from daskvid.cli.write import extract, transform
from daskvid.cli.yarn import yarn


@click.group(
    "daskvid",
    cls=PlainSpokenGroup,
    commands=[analyze, check, demo, extract, info, transform, yarn],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(daskvid.__version__, prog_name="daskvid")
@click.option("--traceback", is_flag=True, help="Show where in the code an error arose.")
def main(traceback: bool) -> None:
    """Analyse and rewrite video, in parallel inside each file. Start with: daskvid demo"""
