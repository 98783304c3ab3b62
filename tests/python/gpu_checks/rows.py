"""The rows of the table, and the ways to judge one."""

from typing import NamedTuple

PASSED, FAILED, NOT_RUN = "passed", "FAILED", "did not run"


class Row(NamedTuple):
    what: str
    measured: str
    truth: str
    verdict: str


class CannotRun(Exception):
    """The machine lacks what a check needs."""


def holds(what, measured, truth, condition):
    return Row(what, str(measured), str(truth), PASSED if condition else FAILED)


def equal(what, measured, truth):
    return holds(what, measured, truth, measured == truth)


def close(what, measured, truth, within, show):
    """`within` is a share of the truth. A figure that is absent fails."""
    is_close = measured is not None and abs(measured - truth) <= within * abs(truth)
    shown = "none" if measured is None else show(measured)
    return holds(what, shown, f"{show(truth)} ± {within:.0%}", is_close)


def not_run(what, reason):
    return Row(what, "", reason, NOT_RUN)


def ms(seconds):
    return f"{seconds * 1000:.2f} ms"


def times(ratio):
    return f"{ratio:.3f} times"


def share(fraction):
    return f"{fraction:.3g}"


def markdown(lines):
    """`lines` are pairs of a check's name and a row."""
    table = [("Check", "Measured", "Truth", "Verdict"), ("---",) * 4]
    table += [(f"`{name}`: {row.what}", *row[1:]) for name, row in lines]
    cells = ([" ".join(cell.replace("|", "/").split()) for cell in line] for line in table)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)
