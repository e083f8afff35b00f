"""A rectangle within a frame."""

from collections.abc import Sequence

#: ``x, y, width, height``, in pixels of the upright, full-size frame.
type Region = tuple[int, int, int, int]


def checked_region(region: Sequence[float] | None) -> Region | None:
    """Return a user's ``region=`` in whole pixels."""
    if region is None:
        return None
    try:
        x, y, width, height = (round(value) for value in region)
    except TypeError, ValueError, OverflowError:
        raise ValueError(
            f"region must be (x, y, width, height) in pixels, not {region!r}"
        ) from None
    if min(x, y) < 0 or min(width, height) < 1:
        raise ValueError(f"region {region!r} needs x and y from 0, and a size of a pixel or more")
    return x, y, width, height
