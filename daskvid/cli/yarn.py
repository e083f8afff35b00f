"""``daskvid yarn``: commands for a Hadoop cluster."""

from pathlib import Path

import click


@click.group()
def yarn() -> None:
    """Prepare to run on a Hadoop YARN cluster."""


@yarn.command()
@click.argument(
    "output", type=click.Path(dir_okay=False, path_type=Path), default="environment.tar.gz"
)
@click.option(
    "--exclude",
    multiple=True,
    metavar="PATTERN",
    help="Leave out paths that match, such as '*/site-packages/torch/*'. Repeatable.",
)
@click.option("--overwrite", is_flag=True, help="Replace OUTPUT if it exists.")
def pack(output: Path, exclude: tuple[str, ...], overwrite: bool) -> None:
    """Pack this Python environment for the nodes, into OUTPUT (environment.tar.gz).

    A conda environment brings its own Python. With a virtual environment, the nodes need the
    same Python at the same path.
    """
    from daskvid.yarn import packing

    try:
        archive = packing.pack(output, exclude=exclude, overwrite=overwrite)
    except (ImportError, OSError, ValueError) as error:
        raise click.ClickException(str(error)) from error
    click.echo(f"Wrote {archive} ({archive.stat().st_size / 1e6:,.0f} MB)")
