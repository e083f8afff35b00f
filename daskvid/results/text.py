"""Users' text, made safe for a terminal or a notebook."""

from collections.abc import Mapping
from html import escape


def printable(text: object) -> str:
    """Return text on one line, with control characters and undecodable bytes spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def counted(count: int, noun: str) -> str:
    """Return, say, ``"1 file"`` or ``"2,000 files"``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def html_card(title: str, facts: Mapping[str, object]) -> str:
    """Return a small table for Jupyter. Facts that are None are left out."""

    def cell(tag: str, value: object, span: int = 1) -> str:
        return f'<{tag} colspan="{span}" style="text-align:left">{escape(printable(value))}</{tag}>'

    rows = [cell("th", title, 2)]
    rows += [cell("td", name) + cell("td", v) for name, v in facts.items() if v is not None]
    return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"
