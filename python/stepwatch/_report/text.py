"""Names and figures as they are shown. What was not measured is a dash."""

import re
from collections.abc import Sequence

from stepwatch import _core

DASH = "\N{EN DASH}"

# Controls, marks that reorder the text after them, and surrogates, which UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def label(name: str, most: int = 100) -> str:
    """Cut a long name in the middle, because names often differ only at one end."""
    shown = printable(name)
    return shown if len(shown) <= most else f"{shown[: most // 2]}…{shown[1 - most // 2 :]}"


def path_label(path: Sequence[str]) -> str:
    return label(" > ".join(path))


def time(seconds: float | None) -> str:
    return DASH if seconds is None else _core.format_time(seconds)


def count(value: int | None) -> str:
    return DASH if value is None else f"{value:,}"


def percent(share: float | None) -> str:
    return DASH if share is None else _core.format_percent(share)


def rounded(value: float) -> float:
    """Keep the digits that a chart can show, which is a third of the bytes."""
    return float(f"{value:.6g}")


def cap_note(shown: int, total: int, which: str) -> str:
    """Say what a cap left out, as in "Showing 40 of 900 sections: the longest"."""
    return f"Showing {shown:,} of {total:,} {which}." if shown < total else ""
