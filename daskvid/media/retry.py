"""Ride out a store's passing faults."""

import time
from collections.abc import Callable

#: Seconds to wait before each further try.
WAITS = (0.05, 0.25, 1.0, 3.0)

_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_LASTING = (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError, ValueError)


def status_of(error: BaseException) -> int | None:
    """Return the HTTP status behind an error, if there is one."""
    return getattr(error.__cause__ or error, "status", None)


def with_retries[T](request: Callable[[], T], name: str) -> T:
    """Call `request` until it works, or fails in a way that waiting won't mend."""
    waits = iter(WAITS)
    while True:
        try:
            return request()
        except Exception as error:
            # fsspec reports any failed HTTP lookup as a missing file, so the cause decides.
            cause = error.__cause__ if isinstance(error, FileNotFoundError) else None
            status = status_of(error)
            lost_connection = status is None and isinstance(cause, OSError)
            passing = status in _PASSING_STATUSES or (lost_connection and _is_passing(cause))
            if isinstance(error, _LASTING) and not passing:
                raise
            wait = next(waits, None) if passing or status is None else None
            if wait is None:
                # The error's own text may quote a signed URL.
                reason = f"HTTP status {status}" if status else type(cause or error).__name__
                raise ConnectionError(f"{name} can't be reached: {reason}") from None
        time.sleep(wait)


def _is_passing(error: BaseException | None) -> bool:
    return not isinstance(error, _LASTING)
