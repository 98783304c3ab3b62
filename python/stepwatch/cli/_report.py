import sys
from pathlib import Path

import click

from stepwatch import Error, read_run
from stepwatch.cli._common import DEFAULT_FOLDER, BadInput, print_report


@click.command()
@click.argument("path", metavar="[DIR]", type=click.Path(path_type=Path), default=DEFAULT_FOLDER)
@click.option("--run", "run_id", metavar="ID", help="Which run in DIR. By default the newest.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def report(path: Path, run_id: str | None, as_json: bool) -> None:
    """Report on a finished, crashed or running job.

    DIR is a folder of runs, by default stepwatch-runs, or a single run file.
    """
    try:
        run = read_run(path, run_id)
    except Error as error:
        raise BadInput(str(error)) from None
    if as_json:
        click.echo(run.to_json())
        return
    print_report(run, sys.stdout)
    if run.other_runs and run_id is None:
        shown = ", ".join(ascii(other)[1:-1] for other in run.other_runs[:-4:-1])
        more = f" and {len(run.other_runs) - 3} more" if len(run.other_runs) > 3 else ""
        click.echo(f"\nEarlier runs, for --run: {shown}{more}")
