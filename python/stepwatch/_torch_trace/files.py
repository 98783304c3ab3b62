"""Which files may be traces, and their bytes."""

import os
import re
import zlib
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import BinaryIO

MAX_BYTES = 16 * 2**30
# Real traces unpack to 10 to 50 times their size.
MAX_EXPANSION = 200
_EXPANSION_CHECKED_FROM = 64 * 2**20
_CHUNK_BYTES = 4 * 2**20

_RUN_SUFFIX = ".stepwatch"
_GZIP = b"\x1f\x8b"
_ZSTD = b"\x28\xb5\x2f\xfd"
JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*([{\[])")


class Unreadable(Exception):
    """Why nothing can be read from a file, as a clause that begins with "it"."""


def is_for_run_reader(path: str | os.PathLike[str]) -> bool:
    """Tell whether it is a run file or a folder with one, or else nothing that holds a trace."""
    if os.path.isfile(path):
        start = _start_of(Path(path))
        is_named_so = Path(path).name.endswith(_RUN_SUFFIX)
        return start is None or start[1:6] == b"STEPW" or (is_named_so and not _may_be_trace(start))
    if any(Path(path).glob(f"*{_RUN_SUFFIX}")):  # before a data set beside them is walked
        return True
    files = list(files_in(Path(path)))
    return any(file.name.endswith(_RUN_SUFFIX) for file in files) or not any(
        _may_be_trace(_start_of(file) or b"") for file in files
    )


def holds_only_traces(path: Path) -> bool:
    """Tell by the first bytes, since the commands that ask read no trace."""
    if is_for_run_reader(path):
        return False
    return any(_has_trace_key(file) for file in ([path] if path.is_file() else files_in(path)))


def files_in(folder: Path, depth: int = 2) -> Iterator[Path]:
    """Go as deep as the reader of runs does. Hidden files are left out."""
    try:
        entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    except OSError:
        return
    for entry in entries:
        if os.path.isfile(entry):
            yield entry
        elif depth > 0:
            yield from files_in(entry, depth - 1)


def _start_of(file: Path) -> bytes | None:
    try:
        with file.open("rb") as stream:
            return stream.read(4096)
    except OSError:
        return None


def _may_be_trace(start: bytes) -> bool:
    return start.startswith((_GZIP, _ZSTD)) or JSON_START.match(start) is not None


def _has_trace_key(file: Path) -> bool:
    try:
        with file.open("rb") as stream:
            start = next(TraceBytes(stream).chunks(), b"")
    except (OSError, Unreadable):
        return False
    return b'"ph"' in start and (b'"schemaVersion"' in start or b'"cpu_op"' in start)


class TraceBytes:
    """The JSON in a file, which may be compressed."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.file_bytes_read = 0
        self.is_gzip_cut = False

    def chunks(self) -> Generator[bytes, None, None]:
        too_large = Unreadable(f"it holds over {MAX_BYTES / 2**30:g} GiB. Profile fewer steps")
        if os.fstat(self._stream.fileno()).st_size > MAX_BYTES:
            raise too_large
        start = self._read(len(_ZSTD))
        if start == _ZSTD:
            raise Unreadable("it is compressed with zstd. Unpack it first, with zstd -d")
        size = 0
        for chunk in self._unpacked(start) if start.startswith(_GZIP) else self._plain(start):
            size += len(chunk)
            if size > MAX_BYTES:
                raise too_large
            if size > max(_EXPANSION_CHECKED_FROM, MAX_EXPANSION * self.file_bytes_read):
                raise Unreadable(
                    f"it unpacks to over {MAX_EXPANSION} times its size, which no real trace does"
                )
            yield chunk

    def _read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self.file_bytes_read += len(data)
        return data

    def _plain(self, start: bytes) -> Iterator[bytes]:
        chunk = start + self._read(_CHUNK_BYTES)
        while chunk:
            yield chunk
            chunk = self._read(_CHUNK_BYTES)

    def _unpacked(self, packed: bytes) -> Iterator[bytes]:
        """The gzip module would take the GIL back for every few kilobytes."""
        member = zlib.decompressobj(wbits=31)
        packed += self._read(_CHUNK_BYTES // 16)
        while True:
            try:
                chunk = member.decompress(packed, _CHUNK_BYTES)
            except zlib.error as error:
                # Unlike a cut, this may have changed any of what came before.
                raise Unreadable(f"its gzip data is damaged ({error})") from None
            if chunk:
                yield chunk
            if member.eof:
                packed = member.unused_data + self._read(len(_GZIP))
                if not packed.startswith(_GZIP):
                    return
                member = zlib.decompressobj(wbits=31)
                continue
            packed = member.unconsumed_tail or self._read(_CHUNK_BYTES // 16)
            if not packed and not chunk:
                self.is_gzip_cut = True
                return
