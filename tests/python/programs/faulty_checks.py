"""Checks for the runner of `make test-gpu`, which go wrong in each way."""

import os
import time

from gpu_checks.rows import CannotRun, equal


def passes(device):
    print("a line of its own")
    yield equal("process", os.getpid(), os.getpid())


def raises(device):
    yield from passes(device)
    raise ValueError("a bad | value")


def crashes(device):
    yield from passes(device)
    os._exit(3)


def hangs(device):
    yield from passes(device)
    time.sleep(600)


def cannot_run(device):
    yield from passes(device)
    raise CannotRun("no such thing here")
