import os
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from types import FrameType

import click

from stepwatch import _core
from stepwatch._capture import JOIN_VARIABLE
from stepwatch._measure_peak import measure_peak
from stepwatch.cli._common import DEFAULT_FOLDER, BadInput, load_run, print_report

_BOOT = Path(__file__).parents[1] / "_boot"
_FORWARDED = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "-o",
    "--output",
    "folder",
    metavar="DIR",
    type=click.Path(path_type=Path),
    default=DEFAULT_FOLDER,
    show_default=True,
    help="The folder to save the run in.",
)
@click.option(
    "--auto/--no-auto",
    default=True,
    help="Find the steps and stages of a PyTorch program. On by default.",
)
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(folder: Path, auto: bool, command: tuple[str, ...]) -> None:
    """Run COMMAND, record it, and print the report.

    The report goes to standard error, and the exit status is the command's.

    \b
    stepwatch run -- python train.py --epochs 3
    """
    _check_writable(folder)
    run_id = _core.make_run_id()  # or the one that is given, as for a job on several hosts
    environment = {name: value for name, value in os.environ.items() if name != JOIN_VARIABLE}
    environment |= {"STEPWATCH_DIR": str(folder.resolve()), "STEPWATCH_RUN_ID": run_id}
    with tempfile.TemporaryDirectory(prefix="stepwatch-", ignore_cleanup_errors=True) as notes:
        if auto and _core.process_recorder.enabled():
            paths = [str(_BOOT), *filter(None, [environment.get("PYTHONPATH")])]
            environment |= {"PYTHONPATH": os.pathsep.join(paths), "STEPWATCH_NOTES": notes}
        status = _run_to_its_end(command, environment)
        reached = set(os.listdir(notes)) if auto and os.path.isdir(notes) else None
    try:
        if rank := _core.launcher_rank():  # its launcher starts this command for each rank
            click.echo(f"stepwatch: rank {rank} is saved in {folder}", err=True)
        else:
            _print_outcome(folder, run_id, reached)
    finally:
        # Also when the report cannot be printed: the status is the job's.
        sys.exit(status if status >= 0 else 128 - status)


def _check_writable(folder: Path) -> None:
    """Fail now, and not after the job has run for a day."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise BadInput(f"cannot write to the folder {folder}: {reason}") from None


def _run_to_its_end(command: tuple[str, ...], environment: dict[str, str]) -> int:
    job: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def forward(number: int, _frame: FrameType | None) -> None:
        if job is None:
            early.append(number)
        elif number in _FORWARDED or not _in_the_foreground():
            job.send_signal(number)

    # One that is ignored, as under nohup, stays ignored for the job too.
    handled = [s for s in _FORWARDED + _FROM_THE_KEYBOARD if signal.getsignal(s) != signal.SIG_IGN]
    before = {number: signal.signal(number, forward) for number in handled}
    try:
        job = subprocess.Popen(command, env=environment, close_fds=False)
        for number in early:
            job.send_signal(number)
        return job.wait()
    except OSError as error:
        raise BadInput(f"cannot run {command[0]}: {error.strerror}") from None
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _in_the_foreground() -> bool:
    """Tell whether a terminal sends its Ctrl-C to the job itself."""
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _why_nothing(reached: set[str] | None) -> str:
    """`reached` is how far automatic recording got, or None when it was off."""
    if not _core.process_recorder.enabled():
        return "STEPWATCH_DISABLE is set"
    if reached is None:
        cause = "--no-auto was given"
    elif "torch" in reached:
        cause = "it imported torch, but called no module, optimizer or DataLoader"
    elif "unloadable" in reached:
        return "the job's Python could not load stepwatch. Install it in that environment"
    elif "python" in reached:
        cause = "it never imported torch"
    else:
        cause = "it started no Python here, or one that ignores PYTHONPATH (-I, -E or -S)"
    return (
        f"the program has no sections or steps, and {cause}. "
        "Add `with stepwatch.section(...)` or STEPWATCH_SECTION(...) to it"
    )


def _measure_missing_peak(recorded: _core.Run) -> bool:
    """A CPU has no peak in the table, and so its first run would have no MFU."""
    try:
        dtypes = _core.fill_in_cpu_peaks(recorded)
        for dtype in sorted(dtypes):
            click.echo(f"stepwatch: measuring this CPU's {dtype} peak, once", err=True)
            measure_peak("cpu", dtype, budget_s=1.5)
        if dtypes:
            _core.fill_in_cpu_peaks(recorded)
    except (OSError, ValueError) as error:
        click.echo(f"stepwatch: no peak was measured: {error}", err=True)
        return False
    return bool(dtypes)


def _print_outcome(folder: Path, run_id: str, reached: set[str] | None) -> None:
    if not any(folder.glob(f"{run_id}.*")):
        click.echo(f"stepwatch: nothing was recorded: {_why_nothing(reached)}.", err=True)
        return
    try:
        recorded = load_run(folder, run_id)
        if _measure_missing_peak(recorded):
            recorded = load_run(folder, run_id)
    except BadInput as error:
        click.echo(f"stepwatch: {error.message}", err=True)
        return
    click.echo(err=True)
    print_report(recorded, sys.stderr)
    click.echo(f"\nTo see it again: stepwatch report {shlex.quote(str(folder))}", err=True)
