"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import in the block into the command that installs `extra`."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f'{purpose} needs the {extra!r} extra: pip install "daskvid[{extra}]"'
        ) from error
