import sys
import time
from pathlib import Path

import click

from stepwatch import Process, Run, _core
from stepwatch.cli._common import BadInput, folder_argument, load_run, run_option, style_of

_POLL_S = 1.0


@click.command()
@folder_argument
@run_option
@click.option("--all", "show_all", is_flag=True, help="Show every operator and kernel.")
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(min=0),
    default=120,
    show_default=True,
    help="How long to wait for the profile.",
)
def profile(path: Path, run_id: str | None, show_all: bool, timeout: float) -> None:
    """Profile the operators of a running job's next few steps.

    The job must have been started with `stepwatch run --profile`. The profile is saved in its run.
    """
    before = load_run(path, run_id)
    awaited = {each.file: _last_request(each) for each in before.processes if _can_answer(each)}
    if not awaited:
        raise BadInput(_why_none_can_answer(before))
    folder = path if path.is_dir() else path.parent
    # Each process knows the id in its file's name, which need not be the run's.
    own_ids = {file.name.partition(".")[0] for file in awaited}
    requests = [Path(_core.profile_request_file(str(folder), each)) for each in own_ids]
    try:
        for request in requests:
            request.touch()
    except OSError as error:
        raise BadInput(f"cannot write to the folder {folder}: {error.strerror}") from None
    try:
        after = _wait(path, before.id, awaited, time.monotonic() + timeout)
    finally:
        for request in requests:
            request.unlink(missing_ok=True)
    if missing := _unanswered(after, awaited):
        why = next(filter(None, (each.why_no_profile for each in missing)), None)
        has_ended = all(each.ended for each in missing)
        raise BadInput(
            f"no profile came from {len(missing)} of {len(awaited)} processes: "
            + (why or ("the job ended first" if has_ended else "it needs a few steps to end"))
            + ("" if has_ended else ". If the job is stuck, stepwatch report shows where")
        )
    assert after.operators is not None
    click.echo(after.operators.format_report(**style_of(sys.stdout), all=show_all))


def _can_answer(process: Process) -> bool:
    return process.profiles_operators and not process.ended


def _why_none_can_answer(run: Run) -> str:
    if all(each.ended for each in run.processes):
        return f"run {run.id} has ended. stepwatch report shows the profiles that it took"
    return (
        f"run {run.id} cannot be profiled. That needs a PyTorch program that was started with "
        "stepwatch run --profile, and has begun its loop"
    )


def _last_request(process: Process) -> int:
    asked = (each.first_step for each in process.operator_profiles if each.reason == "requested")
    return max(asked, default=-1)


def _unanswered(run: Run, awaited: dict[Path, int]) -> list[Process]:
    stepping = [each for each in run.processes if each.file in awaited and each.step_count > 0]
    return [
        each
        for each in stepping or [each for each in run.processes if each.file in awaited]
        if _last_request(each) == awaited[each.file]
    ]


def _wait(path: Path, run_id: str, awaited: dict[Path, int], deadline: float) -> Run:
    while True:
        time.sleep(_POLL_S)
        run = load_run(path, run_id)
        if time.monotonic() >= deadline or all(each.ended for each in _unanswered(run, awaited)):
            return run
