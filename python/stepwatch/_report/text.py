"""Names and figures as they are shown. What was not measured is a dash."""

import re
from collections.abc import Sequence

from stepwatch import _core

DASH = "\N{EN DASH}"
TIMES = "\N{MULTIPLICATION SIGN}"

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


def number(value: float | None) -> str:
    if value is None:
        return DASH
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def percent(share: float | None) -> str:
    return DASH if share is None else f"{share:.1%}"


def giga(value: float | None) -> str:
    return number(None if value is None else value / 1e9)


def rounded(value: float) -> float:
    """Keep the digits that a chart can show, which is a third of the bytes."""
    return float(f"{value:.6g}")


def counted(amount: int, noun: str, plural: str = "") -> str:
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"


def cap_note(shown: int, total: int, which: str) -> str:
    """Say what a cap left out, as in "Showing 40 of 900 sections: the longest"."""
    return f"Showing {shown:,} of {total:,} {which}." if shown < total else ""


def basis(of: _core.Basis | None) -> str:
    """Say what an MFU or an MBU is a share of."""
    if of is None:
        return ""
    peak = of.peak
    parts = [f"{of.devices:,} {TIMES} {peak.device}"]
    if peak.dtype:
        parts.append(peak.dtype + (" (assumed)" if of.dtype_assumed else ""))
    if peak.flops is not None:
        parts.append(f"peak {number(peak.flops / 1e12)} TFLOP/s ({peak.flops_source})")
    if peak.bandwidth is not None:
        parts.append(f"{giga(peak.bandwidth)} GB/s ({peak.bandwidth_source})")
    convention = f"; FLOPs {of.convention}" if of.convention else ""
    return f"{', '.join(parts)}{convention}. {peak.hint if peak.flops is None else ''}".strip()
