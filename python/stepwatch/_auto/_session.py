"""What the adapters of one `auto()` share between threads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from stepwatch import _core
from stepwatch._auto._loaders import Loaders
from stepwatch._auto._models import KnownModel, Recogniser
from stepwatch._auto._patching import Adapter
from stepwatch._auto._rounds import Optimizers
from stepwatch._auto._tracker import Gate, Tracker


class Session:
    def __init__(self, recorder: _core.Recorder) -> None:
        self.recorder = recorder
        self.optimizers = Optimizers()
        own = None if recorder is _core.process_recorder else recorder
        self.gate = Gate(own, self.optimizers)
        self.collections = _core.Collections(own)
        self.closed = False
        self.active = False  # this process has used torch, and is not a DataLoader's worker
        # While it runs a training pass, other threads' module calls are parts of that: replicas
        # under DataParallel, and recomputation on autograd's device threads.
        self.in_pass: Tracker | None = None
        self.stepped_in_backward = False
        self.stepped_in_compiled_code = False
        self.has_compiled = False
        self.models: dict[int, KnownModel] = {}
        self.loaders = Loaders()
        self.last_trained: KnownModel | None = None
        self._adapters: list[Adapter] = []
        self.recogniser = Recogniser(self)

    def adapt(self, name: str, install: Callable[[Session, Adapter], Any]) -> None:
        if not self.closed:
            adapter = self.adapter(name)
            adapter.attempt(install, self, adapter)

    def adapter(self, name: str, *, records: bool = True) -> Adapter:
        self._adapters.append(Adapter(name, self._recover if records else lambda: None))
        return self._adapters[-1]

    def idle_tracker(self) -> Tracker | None:
        """Return this thread's tracker, if a stage of its own may begin."""
        gate = self.gate
        if gate.busy or not (self.active or self._activate()):
            return None
        if self.stepped_in_compiled_code:
            self._end_compiled_step(gate.tracker)
        return gate.tracker

    def set_active(self, active: bool) -> None:
        self.active = self.collections.active = active

    def learn_rank(self) -> None:
        """A launcher's variables are missing under `mp.spawn`, and under Slurm can be wrong."""
        distributed = torch.distributed
        if distributed.is_available() and distributed.is_initialized():
            _core.set_rank(distributed.get_rank(), distributed.get_world_size())

    def finish(self) -> None:
        tracker = self.gate.tracker
        if self.stepped_in_compiled_code:
            self._end_compiled_step(tracker)
        if self.active:
            tracker.end_flow()
            tracker.stages.commit_step()
        self.set_active(False)

    def close(self) -> None:
        self.closed = True
        self.finish()
        for adapter in reversed(self._adapters):
            adapter.remove()

    def _activate(self) -> bool:
        if torch.utils.data.get_worker_info() is None:
            self.learn_rank()
            self.set_active(True)
        return self.active

    def _end_compiled_step(self, tracker: Tracker) -> None:
        """No hook ran at the optimizer's step, so all since the last stage is taken for that."""
        if tracker.has_trained:
            self.stepped_in_compiled_code = False
            tracker.stages.claim("optimizer")
            tracker.hold_step(complete=True)
            tracker.stages.commit_step()

    def _recover(self) -> None:
        self.in_pass = None
        self.gate.tracker.recover()
