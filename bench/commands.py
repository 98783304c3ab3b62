"""Runs a command for what it costs."""

import os
import subprocess
import tempfile
import time
from pathlib import Path


def measure(command: list[str | Path]) -> tuple[float, float, bytes]:
    """Return its seconds, its peak memory in MiB, and its output."""
    start = time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as messages,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=messages) as process,
    ):
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            messages.seek(0)
            raise SystemExit(f"{command[0]} failed: {messages.read()}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024, output
