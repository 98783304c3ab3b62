import contextlib
import os
import shlex
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click

from stepwatch import _core
from stepwatch._capture import JOIN_VARIABLE
from stepwatch._export import as_text
from stepwatch._forwarded_settings import with_packed_settings
from stepwatch._peaks import measure_peak
from stepwatch._stacks import STACKS_VARIABLE
from stepwatch.cli import _llama
from stepwatch.cli._common import DEFAULT_FOLDER, BadInput, UserPath, load_run, print_report
from stepwatch.cli._job import exit_as, given_environment, replace_with, run_to_its_end

_BOOT = Path(__file__).parents[1] / "_boot"
_NEVER_CALLED = {
    "torch": "it imported torch, but called no module, optimizer or DataLoader",
    "onnxruntime": "it imported onnxruntime, but ran no InferenceSession (run_async is not seen)",
}


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "-o",
    "--output",
    "folder",
    metavar="DIR",
    type=UserPath(),
    default=DEFAULT_FOLDER,
    show_default=True,
    help="The folder to save the run in.",
)
@click.option(
    "--auto/--no-auto",
    default=True,
    help="Find the steps and stages of a PyTorch or ONNX Runtime program. On by default.",
)
@click.option("--modules", is_flag=True, help="Break a PyTorch model down by module and layer.")
@click.option(
    "--profile",
    is_flag=True,
    help="Profile PyTorch's operators and kernels for a few normal steps, and in a slowdown.",
)
@click.option(
    "--no-stacks",
    is_flag=True,
    help="Do not sample Python stacks. Findings then name no lines of code.",
)
@click.option(
    "--llama-cpp/--no-llama-cpp",
    default=None,
    help="Record llama.cpp by preloading an adapter. On by default if COMMAND uses llama.cpp.",
)
@click.option(
    "--exec",
    "in_place",
    is_flag=True,
    help="Replace this process with COMMAND, for schedulers that signal each process. "
    "No report is printed.",
)
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(
    folder: Path,
    auto: bool,
    modules: bool,
    profile: bool,
    no_stacks: bool,
    llama_cpp: bool | None,
    in_place: bool,
    command: tuple[str, ...],
) -> None:
    """Run COMMAND, record it, and print the report.

    The report goes to standard error, and the exit status is the command's.

    \b
    stepwatch run -- python train.py --epochs 3
    """
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        # Ctrl-C before or after the job ends a loop too.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if (modules or profile) and not auto:
        option = "--modules" if modules else "--profile"
        raise BadInput(f"{option} is a part of automatic recording, which --no-auto turns off")
    _check_writable(folder)
    run_id = _core.make_run_id()  # or the one that is given, as for a job on several hosts
    environment = given_environment()
    environment.pop(JOIN_VARIABLE, None)
    environment |= {"STEPWATCH_DIR": str(folder.resolve()), "STEPWATCH_RUN_ID": run_id}
    environment[STACKS_VARIABLE] = "0" if no_stacks or _core.stacks_setting() is False else "1"
    if modules:
        environment["STEPWATCH_MODULES"] = "1"
    if profile:
        environment["STEPWATCH_PROFILE"] = "1"
    if auto and _core.process_recorder.enabled():
        paths = [str(_BOOT), *filter(None, [environment.get("PYTHONPATH")])]
        environment["PYTHONPATH"] = os.pathsep.join(paths)
    if llama_cpp is None:
        llama_cpp = auto and _llama.needs_adapter(command)
    if llama_cpp and _core.process_recorder.enabled():
        _llama.preload_adapter(environment)
    if in_place:
        with _starting(command):
            replace_with(command, with_packed_settings(environment))
    with tempfile.TemporaryDirectory(prefix="stepwatch-", ignore_cleanup_errors=True) as notes:
        if auto:
            environment["STEPWATCH_NOTES"] = notes
        with _starting(command):
            status = run_to_its_end(command, with_packed_settings(environment))
        reached = set(os.listdir(notes)) if auto and os.path.isdir(notes) else None
    try:
        if not any(folder.glob(f"{_core.file_name_part(run_id)}.*")):
            why = _llama.why_nothing(command, llama_cpp, reached) or _why_nothing(reached, status)
            click.echo(f"stepwatch: nothing was recorded: {why}.", err=True)
        elif rank := _core.launcher_rank():  # its launcher starts this command for each rank
            click.echo(f"stepwatch: rank {rank} is saved in {folder}", err=True)
        else:
            _print_outcome(folder, run_id, status)
    finally:
        # Also when the report cannot be printed: the status is the job's.
        exit_as(status)


def _check_writable(folder: Path) -> None:
    """Fail now, and not after the job has run for a day."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise BadInput(f"cannot write to the folder {folder}: {reason}") from None


@contextlib.contextmanager
def _starting(command: tuple[str, ...]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # It may be `HF_TOKEN=...`, which only a shell takes for a variable.
        (program,) = _core.mask_secrets([as_text(command[0])])
        raise BadInput(f"cannot run {program}: {error.strerror}") from None


def _why_nothing(reached: set[str] | None, status: int) -> str:
    """`reached` is how far automatic recording got, or None when it was off."""
    if not _core.process_recorder.enabled():
        return "STEPWATCH_DISABLE is set"
    if reached is None:
        cause = "--no-auto was given"
    elif reached & _NEVER_CALLED.keys() and status < 0:
        return (
            f"signal {-status} ended the program before its first batch or pass. "
            "If it hung, that was in its set-up: use py-spy dump to see where"
        )
    elif causes := [text for package, text in _NEVER_CALLED.items() if package in reached]:
        cause = ", and ".join(causes)
    elif "unloadable" in reached:
        return "the job's Python could not load stepwatch. Install it in that environment"
    elif reached == {"old_python"}:
        return "the job's Python is older than 3.10, which stepwatch needs"
    elif "python" in reached:
        cause = "it never imported torch or onnxruntime"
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


def _print_outcome(folder: Path, run_id: str, status: int) -> None:
    try:
        recorded = load_run(folder, run_id)
        if _measure_missing_peak(recorded):
            recorded = load_run(folder, run_id)
    except BadInput as error:
        click.echo(f"stepwatch: {error.message}", err=True)
        return
    click.echo(err=True)
    print_report(recorded, sys.stderr)
    if status != 0:
        how = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
        click.echo(f"\nThe command {how}. This report covers what ran before that.", err=True)
    others = [each for each in recorded.other_runs if each.startswith(f"{run_id}.")]
    if others and recorded.id != run_id:
        click.echo(
            f"\nOther jobs had this id too. Choose one with --run: {', '.join(others[-3:])}",
            err=True,
        )
    again = f"stepwatch report {shlex.quote(str(folder))}"
    if recorded.other_runs:
        again += f" --run {shlex.quote(recorded.id)}"
    click.echo(
        f"\nTo see this report again: {again}\nWith every row and finding: {again} --all", err=True
    )
