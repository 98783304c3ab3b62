"""torch's threads, anomaly detection, and what is set for a GPU."""

from __future__ import annotations

import os
from typing import Any

import torch
from torch import is_anomaly_enabled
from torch.autograd import anomaly_mode

from stepwatch._auto.adapter import Adapter
from stepwatch._auto.session import Session
from stepwatch._auto.torch.models import KnownModel
from stepwatch._auto.torch.work.settings import has_unused_tf32
from stepwatch._auto.user_code import Line, own_line

_MOST_PASSES_BETWEEN_LOOKS = 1024
_THREAD_VARIABLES = ("MKL_NUM_THREADS", "OMP_NUM_THREADS")  # the first has the say


class Settings:
    def __init__(self, session: Session) -> None:
        self.passes_until_look = 0
        self._facts = session.facts
        self._interval = 1
        self._threads_set_at: dict[int, Line] = {}  # of the last call, by its number
        self._anomaly_set_at: Line | None = None
        self._has_seen_backward = False

    def adapt(self, _session: Session, adapter: Adapter) -> None:
        def set_threads(args: tuple[Any, ...], _kwargs: object) -> None:
            if args and type(args[0]) is int and (line := own_line()):
                self._threads_set_at = {args[0]: line}
                self.passes_until_look = 0

        def set_anomaly(_args: object, _kwargs: object) -> Any:
            was_on = is_anomaly_enabled()

            def end(_result: object) -> None:
                if is_anomaly_enabled() and not was_on:
                    self._anomaly_set_at = own_line()

            return end

        adapter.wrap(torch, "set_num_threads", set_threads)
        # torch.compile knows the function under these two by its identity.
        adapter.wrap(anomaly_mode.set_detect_anomaly, "__init__", set_anomaly)
        adapter.wrap(anomaly_mode.detect_anomaly, "__enter__", set_anomaly)

    def look(self, model: KnownModel | None) -> None:
        """Before a pass, ever more seldom."""
        self.passes_until_look = self._interval
        self._interval = min(2 * self._interval, _MOST_PASSES_BETWEEN_LOOKS)
        threads = torch.get_num_threads()
        self._facts.pool(threads, _variable_for(threads), self._threads_set_at.get(threads))
        with torch._C.DisableTorchFunction():
            device = getattr(model and model.weight(), "device", None)
        if device is not None and device.type == "cuda" and torch.cuda.is_initialized():
            blocks = os.environ.get("CUDA_LAUNCH_BLOCKING") == "1" and not torch.version.hip
            self._facts.cuda(has_unused_tf32(device), blocks)

    def wants_backward(self) -> bool:
        return is_anomaly_enabled() or not self._has_seen_backward or self._interval == 1

    def see_backward(self) -> None:
        if is_anomaly_enabled():
            self._facts.anomaly(1, self._anomaly_set_at)
        elif not self._has_seen_backward:
            self._has_seen_backward = True
            self._facts.anomaly(0, None)
        if self._interval == 1:  # no model's call is seen in a compiled function
            self.look(None)


def _variable_for(threads: int) -> str:
    """MKL lowers a variable's number to the host's cores."""
    for name in _THREAD_VARIABLES:
        if (given := os.environ.get(name, "").strip()).isdecimal():
            return name if int(given) >= threads else ""
    return ""
