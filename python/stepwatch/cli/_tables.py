"""Writes a run's tables as CSV or Parquet files."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from stepwatch._core import Run, TidyTable, tidy_tables
from stepwatch.cli._common import BadInput, replacing

TABLES = {table.name: table for table in tidy_tables()}

TableWriter = Callable[[Run, TidyTable, BinaryIO], None]


def csv_writer() -> TableWriter:
    return lambda run, table, file: table.write_csv(run, file.write)


def parquet_writer() -> TableWriter:
    try:
        import pyarrow as pa
        from pyarrow.parquet import ParquetWriter
    except ImportError as error:
        raise BadInput(
            f"Parquet needs pyarrow ({error}): pip install 'stepwatch[parquet]', "
            "or use --format csv"
        ) from None

    def write(run: Run, table: TidyTable, file: BinaryIO) -> None:
        schema = pa.schema(table.columns)
        # Times hardly ever repeat, and trying a dictionary on them is slow.
        repeating = [name for name, _ in table.columns if not name.endswith("_s")]
        with ParquetWriter(file, schema, compression="zstd", use_dictionary=repeating) as writer:

            def take(rows: int, columns: list[list[bytes]]) -> None:
                arrays = [
                    pa.Array.from_buffers(kind, rows, [pa.py_buffer(each) for each in buffers])
                    for kind, buffers in zip(schema.types, columns, strict=True)
                ]
                writer.write_batch(pa.RecordBatch.from_arrays(arrays, schema=schema))

            table.write_batches(run, take)

    return write


def write_files(run: Run, files: dict[str, Path], write: TableWriter) -> None:
    """Write tables, given by name. None replaces its file until all are whole."""
    with contextlib.ExitStack() as stack:
        for name, target in files.items():
            file = stack.enter_context(replacing(target))
            write(run, TABLES[name], file)
            file.flush()


@contextlib.contextmanager
def folder_for_tables(folder: Path) -> Iterator[None]:
    """Make the folder if it is missing, and remove it again if it is not filled."""
    try:
        is_new = not folder.is_dir()
        folder.mkdir(exist_ok=True)
    except OSError as error:
        reason = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise BadInput(f"cannot write {folder}: {reason}") from None
    try:
        yield
    except BaseException:
        if is_new:
            with contextlib.suppress(OSError):
                folder.rmdir()
        raise
