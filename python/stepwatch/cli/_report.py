import sys
from pathlib import Path

import click

from stepwatch.cli._common import (
    UserPath,
    folder_argument,
    load_run,
    print_report,
    replacing,
    run_option,
)


@click.command(short_help="Report on a run, or on a trace of torch.profiler.")
@folder_argument
@run_option
@click.option("--all", "show_all", is_flag=True, help="Show every row and finding, however small.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option(
    "--html",
    metavar="FILE",
    type=UserPath(),
    help="Write the report as an HTML page that works offline.",
)
def report(
    path: Path, run_id: str | None, show_all: bool, as_json: bool, html: Path | None
) -> None:
    """Report on a finished, crashed or running job, or on a trace of torch.profiler.

    DIR is a folder of runs, by default stepwatch-runs, or a single run file. It may also be a
    trace (.json or .json.gz), a folder with a trace for each rank, or a folder of dumps of torch's
    flight recorder.
    """
    run = load_run(path, run_id)
    if html is not None:
        with replacing(html) as file:
            file.write(run.to_html().encode())
        click.echo(f"Wrote {html}", err=True)
    if as_json:
        click.echo(run.to_json())
    if as_json or html is not None:
        return
    print_report(run, sys.stdout, show_all)
    if run.other_runs and run_id is None:
        shown = ", ".join(ascii(other)[1:-1] for other in run.other_runs[:-4:-1])
        more = f" and {len(run.other_runs) - 3} more" if len(run.other_runs) > 3 else ""
        click.echo(f"\nEarlier runs (choose one with --run): {shown}{more}")
