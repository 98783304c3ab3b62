import contextlib
import math
import sys
from pathlib import Path

import click

from stepwatch import Error, Run, RunComparison, compare_runs
from stepwatch._export import as_text
from stepwatch.cli._common import (
    DEFAULT_FOLDER,
    BadInput,
    UserPath,
    load_run,
    print_report,
    replacing,
)

_PATH = UserPath()


def _as_percent(given: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (percent := float(given.removesuffix("%"))) < math.inf:
            return percent
    raise click.BadParameter(f"{given!r} is not a percentage of 0 or more, such as 5")


@click.command()
@click.argument("base", metavar="[BASE]", type=_PATH, default=DEFAULT_FOLDER)
@click.argument("new", type=_PATH, required=False)
@click.option("--base-run", metavar="ID", type=as_text, help="Which run in BASE.")
@click.option("--new-run", metavar="ID", type=as_text, help="Which run in NEW.")
@click.option(
    "--fail-above",
    metavar="PERCENT",
    type=_as_percent,
    help="Exit with 1 if NEW is slower by more than this, beyond noise.",
)
@click.option(
    "--gate-on",
    metavar="FIGURE",
    type=as_text,
    multiple=True,
    help="What --fail-above checks: steps (step time), queue (queue time), ttft (time to "
    "first token), tpot (time per output token), itl (inter-token latency), e2e (end-to-end "
    "latency), or one percentile, such as ttft:p99. By default all but queue. May be repeated.",
)
@click.option(
    "--fail-if-undecided",
    is_flag=True,
    help="Also exit with 1 if --fail-above cannot decide, as with too few steps or too much noise.",
)
@click.option(
    "--warmup",
    metavar="STEPS",
    type=click.IntRange(min=0),
    help="Steps to leave out. By default each run's own warm-up, and any slow start.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--markdown", is_flag=True, help="Print Markdown, as for a pull request.")
@click.option("-o", "--output", metavar="FILE", type=_PATH, help="Write to FILE instead.")
def compare(
    base: Path,
    new: Path | None,
    base_run: str | None,
    new_run: str | None,
    fail_above: float | None,
    gate_on: tuple[str, ...],
    fail_if_undecided: bool,
    warmup: int | None,
    as_json: bool,
    markdown: bool,
    output: Path | None,
) -> None:
    """Show what changed between two runs, beyond noise.

    BASE and NEW are folders, whose newest runs are compared, run files, or traces of
    torch.profiler. Given one folder, by default stepwatch-runs, it compares the newest run with the
    one before.

    \b
    stepwatch compare runs/main runs/branch --fail-above 5
    """
    if as_json and markdown:
        raise click.UsageError("give --json or --markdown, not both")
    if (gate_on or fail_if_undecided) and fail_above is None:
        option = "--gate-on" if gate_on else "--fail-if-undecided"
        raise click.UsageError(f"{option} needs --fail-above")
    if new is None:
        baseline, candidate = _two_runs_of(base, base_run, new_run)
    else:
        baseline, candidate = load_run(base, base_run), load_run(new, new_run)
    if warmup is not None:
        warmup = min(warmup, sys.maxsize)
    try:
        result = compare_runs(
            baseline, candidate, fail_above_percent=fail_above, warmup=warmup, gate_on=gate_on
        )
    except (Error, ValueError) as error:
        raise BadInput(str(error)) from None

    if as_json or markdown or output is not None:
        _write(_document(result, as_json, markdown), output)
        if result.gate is not None:  # so that a CI log says why the step failed
            click.echo(result._gate_sentence(), err=True)
    else:
        print_report(result, sys.stdout)
    is_one_run = any(finding.kind == "same_run" for finding in result.findings)
    if is_one_run and result.gate is not None:
        click.echo("The gate compared a run with itself, which shows nothing.", err=True)
    if fail_if_undecided and (is_one_run or result.gate not in ("passed", "failed")):
        click.echo("The gate could not decide, so --fail-if-undecided fails it.", err=True)
        sys.exit(1)
    sys.exit(1 if result.gate == "failed" else 0)


def _two_runs_of(folder: Path, base_run: str | None, new_run: str | None) -> tuple[Run, Run]:
    if new_run is not None and base_run is None:
        raise click.UsageError("in one folder, --new-run needs --base-run")
    candidate = load_run(folder, new_run)
    if base_run is None and not candidate.other_runs:
        raise BadInput(f"{folder} holds only the run {candidate.id}. Give a second folder or file")
    return load_run(folder, base_run or candidate.other_runs[-1]), candidate


def _document(result: RunComparison, as_json: bool, markdown: bool) -> bytes:
    if as_json:
        return f"{result.to_json()}\n".encode()
    return (result.to_markdown() if markdown else result.format_report()).encode()


def _write(document: bytes, output: Path | None) -> None:
    if output is None:
        click.echo(document, nl=False)
        return
    with replacing(output) as file:
        file.write(document)
    click.echo(f"Wrote {output}", err=True)
