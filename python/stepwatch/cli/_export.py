import os
import sys
from pathlib import Path

import click
from click.core import ParameterSource

from stepwatch import Error, Run, write_pprof, write_prometheus, write_speedscope, write_trace
from stepwatch._core import FindingType
from stepwatch.cli._common import BadInput, UserPath, folder_argument, load_run, run_option
from stepwatch.cli._metrics import metric_options
from stepwatch.cli._tables import (
    TABLES,
    TableWriter,
    csv_writer,
    folder_for_tables,
    parquet_writer,
    write_files,
)

_STANDARD_OUTPUT = Path("-")
_TABLE_WRITERS = {"parquet": parquet_writer, "csv": csv_writer}
_WRITERS_BY_RANK = {"trace": write_trace, "speedscope": write_speedscope, "pprof": write_pprof}
_FORMATS_OF_OPTION = {
    "table": list(_TABLE_WRITERS),
    "ranks": list(_WRITERS_BY_RANK),
    "labels": ["prometheus"],
    "max_names": ["prometheus"],
}


@click.command()
@folder_argument
@click.option(
    "--format",
    "form",
    required=True,
    type=click.Choice([*_WRITERS_BY_RANK, "prometheus", *_TABLE_WRITERS]),
)
@click.option(
    "-o",
    "--output",
    metavar="PATH",
    required=True,
    type=UserPath(readable=False),
    help="The file, the folder of tables, or - for standard output.",
)
@run_option
@click.option("--table", type=click.Choice(list(TABLES)), help="Write one table, as the file PATH.")
@click.option(
    "--rank",
    "ranks",
    metavar="N",
    type=click.IntRange(0, 2**31 - 1),
    multiple=True,
    help="Limit a trace or stacks to this rank. May be repeated.",
)
@metric_options
def export(
    path: Path,
    form: str,
    output: Path,
    run_id: str | None,
    table: str | None,
    ranks: tuple[int, ...],
    labels: dict[str, str],
    max_names: int,
) -> None:
    """Export a run for Perfetto, pprof and other tools.

    A trace is Chrome trace JSON, for Perfetto. speedscope and pprof get the samples of Python
    stacks. Parquet and CSV are a folder with a file for each table; a PATH that ends in .parquet or
    .csv is one table, by default the steps.
    """
    _refuse_options_of_other_formats(form)
    writer = _TABLE_WRITERS[form]() if form in _TABLE_WRITERS else None
    run = load_run(path, run_id)
    _refuse_to_replace_the_run(run, output)
    file = "/dev/stdout" if output == _STANDARD_OUTPUT else output
    written = str(output)
    try:
        if writer is not None:
            written = _write_tables(run, output, table, f".{form}", writer)
        elif form in _WRITERS_BY_RANK:
            _WRITERS_BY_RANK[form](file, run, ranks=ranks)
        else:
            write_prometheus(file, run, labels=labels, max_names=max_names)
    except (Error, ValueError) as error:
        raise BadInput(str(error)) from None
    partial = {row.kind for row in FindingType.all() if row.is_partial}
    for finding in run.findings:
        if finding.kind in partial:
            click.echo(f"Warning: {finding.message} {finding.advice}", err=True)
    if output != _STANDARD_OUTPUT:
        click.echo(f"Wrote {written}", err=True)


def _refuse_options_of_other_formats(form: str) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        formats = _FORMATS_OF_OPTION.get(option.name or "", [form])
        given = context.get_parameter_source(option.name or "") is not ParameterSource.DEFAULT
        if given and form not in formats:
            raise click.UsageError(f"{option.opts[0]} is for --format {' or '.join(formats)}")


def _refuse_to_replace_the_run(run: Run, output: Path) -> None:
    if os.path.isfile(output) and any(output.samefile(each.file) for each in run.processes):
        raise BadInput(f"cannot write {output}: it is a file of the run")


def _write_tables(
    run: Run, output: Path, table: str | None, suffix: str, write: TableWriter
) -> str:
    """Return what to tell the user was written."""
    if table is None and output != _STANDARD_OUTPUT and output.suffix != suffix:
        with folder_for_tables(output):
            write_files(run, {name: output / f"{name}{suffix}" for name in TABLES}, write)
        return f"{output / '*'}{suffix}: {', '.join(TABLES)}"
    table = table or (output.stem if output.stem in TABLES else "steps")
    if output != _STANDARD_OUTPUT:
        write_files(run, {table: output}, write)
        return f"{output}: {table}"
    try:
        write(run, TABLES[table], sys.stdout.buffer)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise  # click ends quietly, as after `| head`
    except OSError as error:
        raise BadInput(f"cannot write the standard output: {error.strerror or error}") from None
    return table
