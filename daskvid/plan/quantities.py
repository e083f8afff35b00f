"""Times and sizes, as people type them."""

import math
import re
from datetime import timedelta
from numbers import Integral, Real

import numpy as np
from dask.utils import parse_bytes

type Time = float | str | timedelta | np.timedelta64

NUMBER = r"(?:\d+\.?\d*|\.\d+)"
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:\.\d*)?)")
_TERM = re.compile(rf"({NUMBER})\s*([a-z]+)\s*")
_SECONDS_IN = {
    name: seconds
    for seconds, names in {
        0.001: "ms msec millisecond milliseconds",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
    }.items()
    for name in names.split()
}


def parse_time(value: Time, name: str) -> float:
    """Return the argument `name` in seconds."""
    seconds = math.nan
    if isinstance(value, timedelta | np.timedelta64):
        seconds = float(np.timedelta64(value) / np.timedelta64(1, "s"))
    elif isinstance(value, str):
        seconds = _parse_text(value.strip().lower())
    elif isinstance(value, Real) and not isinstance(value, bool):
        seconds = float(value)
    elif getattr(value, "shape", None) == () and not isinstance(
        value, np.generic
    ):  # Such as ds.time[3].
        return parse_time(np.asarray(value).flat[0], name)
    if not seconds >= 0:
        raise ValueError(
            f"{name} must be a time from 0 on, such as 90, '1.5s', '1h2m' or '1:02:03.5', "
            f"not {value!r}"
        )
    return seconds


def _parse_text(text: str) -> float:
    if re.fullmatch(rf"{NUMBER}(e[+-]?\d+)?", text):
        return float(text)
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, seconds = (float(part or 0) for part in clock.groups())
        return 3600 * hours + 60 * minutes + seconds
    if text and not _TERM.sub("", text):
        return sum(float(n) * _SECONDS_IN.get(unit, math.nan) for n, unit in _TERM.findall(text))
    return math.nan


def parse_size(value: int | str, name: str) -> int:
    """Return the argument `name` in bytes."""
    size = 0
    if isinstance(value, Integral) and not isinstance(value, bool):
        size = int(value)
    elif isinstance(value, str) and (
        match := re.fullmatch(rf"({NUMBER})\s*([kmgt]i?b?|b|)", value.strip().lower())
    ):
        size = parse_bytes("".join(match.groups()))
    if size < 1:
        raise ValueError(f"{name} must be a size such as '32MB' or '1.5 GiB', not {value!r}")
    return size


def format_time(seconds: float) -> str:
    """Return a time as ``h:mm:ss.fff``."""
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
