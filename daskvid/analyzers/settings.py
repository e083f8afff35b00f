"""Check an analyzer's numeric settings."""

import math
import re

from daskvid.plan.quantities import NUMBER


def checked_number(
    value: float | str, name: str, low: float, high: float, *, unit: str = ""
) -> float:
    """Return the argument `name` as a number. Text may end in `unit`, a regular expression."""
    match = re.fullmatch(
        rf"([-+]?{NUMBER}(?:e[-+]?\d+)?)\s*(?:{unit})?", str(value).strip().lower()
    )
    number = float(match[1]) if match else math.nan
    if not low <= number <= high:
        raise ValueError(f"{name} must be a number from {low} to {high}, not {value!r}")
    return number


def checked_count(value: int | str, name: str, low: int, high: int) -> int:
    """Return the argument `name` as a whole number."""
    number = checked_number(value, name, low, high)
    if not number.is_integer():
        raise ValueError(f"{name} must be a whole number, not {value!r}")
    return int(number)


def checked_share(value: float | str, name: str) -> float:
    """Return the argument `name`, such as ``0.02`` or ``"2%"``, as a share from 0 to 1."""
    if str(value).rstrip().endswith("%"):
        return checked_number(value, f"{name} in per cent", 0, 100, unit="%") / 100
    return checked_number(value, name, 0, 1)
