"""The processes that checks run in. One serves until a check raises, crashes or hangs in it."""

import contextlib
import faulthandler
import gc
import importlib
import json
import os
import select
import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path

from gpu_checks.catalogue import Check
from gpu_checks.rows import FAILED, CannotRun, Row, not_run

_WHOLE = "the whole check"
_DONE, _RAISED = "done", "raised"


class Worker:
    def __init__(self, device):
        self._device = device
        self._process = None

    def run(self, check, folder, limit_s):
        """Yield the check's rows. Its output and any traceback go to log.txt in the folder."""
        deadline = time.monotonic() + limit_s
        if self._process is not None and self._process.poll() is not None:
            self.stop()
        process = self._process = self._process or self._start()
        process.stdin.write(json.dumps([check, str(folder), limit_s]).encode() + b"\n")
        while select.select([process.stdout], [], [], max(deadline - time.monotonic(), 0))[0]:
            line = process.stdout.readline()
            if not line:
                fault = f"its process ended with status {self.stop()}"
                break
            message = json.loads(line)
            if message == _RAISED:
                self.stop()
            if message in (_DONE, _RAISED):
                return
            yield Row(*message)
        else:
            self.stop()
            fault = f"it had not ended after {limit_s:.0f} s"
        yield Row(_WHOLE, fault, "", FAILED)

    def stop(self):
        """End the process and those that it started, and give its status."""
        process, self._process = self._process, None
        if process is None:
            return None
        with process, contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        return process.returncode

    def _start(self):
        plain = {
            key: value for key, value in os.environ.items() if not key.startswith("STEPWATCH_")
        }
        return subprocess.Popen(
            [sys.executable, "-u", "-m", "gpu_checks.workers", self._device],
            env=plain | {"HF_HUB_OFFLINE": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,  # or `select` would miss a line that is buffered already
            start_new_session=True,
        )


def _rows_of(check, device):
    if check.uses_torch:
        device = importlib.import_module("gpu_checks.devices").named(device)
    function = getattr(importlib.import_module(check.module, "gpu_checks"), check.name)
    # A full collection of the frameworks' objects would be a true spike in a healthy job.
    gc.collect()
    gc.freeze()
    return function(device)


def _serve(device):
    replies = os.fdopen(os.dup(1), "w")
    faulthandler.enable()

    def reply(message):
        print(json.dumps(message), file=replies, flush=True)

    for request in sys.stdin:
        check, folder, limit_s = json.loads(request)
        os.chdir(folder)
        with Path("log.txt").open("w") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        faulthandler.dump_traceback_later(0.9 * limit_s)  # shows where it hangs
        ending = _DONE
        try:
            for row in _rows_of(Check(*check), device):
                reply(row)
        except CannotRun as reason:
            reply(not_run(_WHOLE, str(reason)))
        except Exception as error:
            traceback.print_exc()
            reply(Row(_WHOLE, f"{type(error).__name__}: {error}"[:200], "", FAILED))
            ending = _RAISED
        faulthandler.cancel_dump_traceback_later()
        reply(ending)


if __name__ == "__main__":
    _serve(sys.argv[1])
