"""What the commands share."""

import os
from pathlib import Path
from typing import TextIO

import click

from stepwatch import Run

DEFAULT_FOLDER = Path("stepwatch-runs")


class BadInput(click.ClickException):
    exit_code = 2


def print_report(run: Run, stream: TextIO) -> None:
    """Print a run in the width, colours and characters that `stream` can show."""
    color = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    unicode = (stream.encoding or "").lower().replace("-", "") == "utf8"
    stream.write(run.format_report(width=_width(stream) or 100, color=bool(color), unicode=unicode))
    stream.flush()


def _width(stream: TextIO) -> int:
    """Return the terminal's columns, or 0 for a pipe."""
    try:
        return os.get_terminal_size(stream.fileno()).columns
    except OSError:
        return 0
