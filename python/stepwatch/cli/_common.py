"""What the commands share."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, TextIO, TypedDict

import click

from stepwatch import Error, Run, RunComparison, _core
from stepwatch._export import as_text
from stepwatch._read_run import read_any
from stepwatch._torch_dumps import dumps_in
from stepwatch._torch_trace.files import files_in, holds_only_traces

DEFAULT_FOLDER = Path("stepwatch-runs")


class BadInput(click.ClickException):
    exit_code = 2

    def format_message(self) -> str:
        return _printable(self.message)


def _printable(message: str) -> str:
    """It may quote a file's name, which must not drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in message)


class UserPath(click.Path):
    """A shell leaves `~` as it is in `--output=~/runs`, and so does a YAML file."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return Path(os.fsdecode(super().convert(os.path.expanduser(value), param, ctx)))


folder_argument = click.argument("path", metavar="[DIR]", type=UserPath(), default=DEFAULT_FOLDER)
run_option = click.option(
    "--run", "run_id", metavar="ID", type=as_text, help="The run in DIR to read (default: newest)."
)


def load_run(path: Path, run_id: str | None) -> Run:
    """Read a run or traces, with a progress bar on a terminal if that takes a while."""
    bar = _ProgressBar() if sys.stderr.isatty() else None
    notes: list[str] = []
    try:
        return read_any(path, run_id, bar, notes.append)
    except Error as error:
        raise BadInput(str(error)) from None
    finally:
        if bar is not None:
            bar.clear()
        for note in notes:
            click.echo(_printable(note), err=True)


def refuse_traces(path: Path) -> None:
    """For the commands that follow a running job."""
    if holds_only_traces(path):
        command = click.get_current_context().info_name
        raise BadInput(
            f"{command} follows a job that stepwatch records, and cannot use a trace of "
            f"torch.profiler. Use: stepwatch report {path}"
        )
    if not any(file.suffix == ".stepwatch" for file in files_in(path)) and dumps_in(path):
        raise BadInput(f"{path} holds torch's dumps of a job. Use: stepwatch report {path}")


class _ProgressBar:
    _CELLS = 30

    def __init__(self) -> None:
        self._next_at = time.monotonic() + 0.3
        self._drawn = 0

    def __call__(self, done: int, total: int) -> None:
        if time.monotonic() < self._next_at or done == total:
            return
        self._next_at = time.monotonic() + 0.1
        cells = "#" * (self._CELLS * done // total)
        line = f"reading [{cells:{self._CELLS}}] {done / total:4.0%} of {total / 2**20:,.0f} MiB"
        self._drawn = len(line)
        click.echo(f"\r{line}", err=True, nl=False)

    def clear(self) -> None:
        if self._drawn:
            click.echo(f"\r{' ' * self._drawn}\r", err=True, nl=False)


@contextlib.contextmanager
def replacing(target: Path) -> Iterator[BinaryIO]:
    """Give a file to write to, which takes the place of `target` only once it is whole."""
    try:
        with contextlib.closing(_core.OutputFile(target)) as output:
            with open(output.descriptor, "wb", closefd=False) as file:
                yield file
            output.commit()
    except Error as error:
        raise BadInput(str(error)) from None
    except OSError as error:
        raise BadInput(f"cannot write {target}: {error.strerror or error}") from None


class TextStyle(TypedDict):
    width: int
    color: bool
    unicode: bool


def is_screen(stream: TextIO) -> bool:
    """Tell whether it is a terminal that understands escape codes."""
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def style_of(stream: TextIO) -> TextStyle:
    """Return the width, colours and characters that `stream` can show."""
    return {
        "width": _width(stream) or 100,
        "color": is_screen(stream) and not os.environ.get("NO_COLOR"),
        "unicode": (stream.encoding or "").lower().replace("-", "") == "utf8",
    }


def print_report(subject: Run | RunComparison, stream: TextIO, show_all: bool = False) -> None:
    style = style_of(stream)
    stream.write(
        subject.format_report(**style, all=show_all)
        if isinstance(subject, Run)
        else subject.format_report(**style)
    )
    stream.flush()


def _width(stream: TextIO) -> int:
    """Return the terminal's columns, or 0 for a pipe."""
    try:
        return os.get_terminal_size(stream.fileno()).columns
    except OSError:
        return 0
