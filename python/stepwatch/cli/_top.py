import contextlib
import sys
import time
from pathlib import Path

import click

from stepwatch import Error, _core
from stepwatch.cli._common import (
    BadInput,
    folder_argument,
    is_screen,
    refuse_traces,
    run_option,
    style_of,
)
from stepwatch.cli._screen import Screen, full_screen

_PRINTED_ROWS = 80
# Reading a large job takes at most this share of a core, which may be the job's.
_MAX_BUSY = 0.2


@click.command()
@folder_argument
@run_option
@click.option(
    "--interval",
    metavar="SECONDS",
    type=float,
    default=1.0,
    show_default=True,
    help="The time between refreshes.",
)
@click.option("--once", is_flag=True, help="Print the view once, as when it is piped.")
def top(path: Path, run_id: str | None, interval: float, once: bool) -> None:
    """Watch a running job. Press q to quit.

    DIR is a folder of runs, by default stepwatch-runs, or a single run file. If the job has not
    started, top waits for it.
    """
    if not 0.05 <= interval <= 3600:
        raise click.BadParameter("it must be from 0.05 to 3600", param_hint="--interval")
    refuse_traces(path)
    job = _core.LiveJob(path, run_id or "")
    try:
        if once or not is_screen(sys.stdout):
            job.refresh(time.time())
            job.require_run()
            sys.stdout.write(job.format(height=_PRINTED_ROWS, **style_of(sys.stdout)))
            return
        with contextlib.suppress(KeyboardInterrupt), full_screen() as screen:
            _watch(job, screen, interval)
    except Error as error:
        raise BadInput(str(error)) from None


def _watch(job: _core.LiveJob, screen: Screen, interval: float) -> None:
    screen.draw(["reading..."])
    due = time.monotonic()
    is_first = True
    while True:
        if (began := time.monotonic()) >= due:
            job.refresh(time.time())
            busy = 0 if is_first else time.monotonic() - began
            due, is_first = began + max(interval, busy / _MAX_BUSY), False
        screen.draw(_frame(job, screen))
        if b"q" in screen.wait(due - time.monotonic()).lower():
            return


def _frame(job: _core.LiveJob, screen: Screen) -> list[str]:
    size = screen.size()
    style = style_of(sys.stdout)
    style["width"] = size.columns
    lines = job.format(height=size.lines, **style).split("\n")[:-1]
    if len(lines) + 1 < size.lines:
        lines += [""] * (size.lines - len(lines) - 1) + ["q quits"]
    return lines
