"""Counts the samples, tokens and FLOPs of one thread's loop."""

from __future__ import annotations

import inspect
import weakref
from collections import deque
from typing import Any

import torch

from stepwatch import _core
from stepwatch._auto.torch.models import KnownModel, unwrapped
from stepwatch._auto.torch.work import batches, huggingface, settings

_MOST_PASSES = 256  # before a backward pass


class Work:
    def __init__(self, recorder: _core.Recorder, stages: _core.Stages) -> None:
        self._recorder = recorder
        self._stages = stages
        self._token_parameters: weakref.WeakKeyDictionary[KnownModel, list[str] | None]
        self._token_parameters = weakref.WeakKeyDictionary()
        self._configured: KnownModel | None = None
        self._passes: deque[tuple[KnownModel, batches.Batch]] = deque(maxlen=_MOST_PASSES)
        self._trained: list[tuple[KnownModel | None, batches.Batch]] = []
        self._is_counted = False
        self._unspent_rows: int | None = None  # fetched, and not yet counted as samples
        self._last_rows: int | None = None  # of a batch that no model has been seen to take

    def fetched(self, batch: Any) -> None:
        self._last_rows = rows = batches.rows_of(batch)
        self._unspent_rows = None if rows is None else (self._unspent_rows or 0) + rows

    def begin_pass(self, model: KnownModel, args: Any, kwargs: dict[str, Any]) -> None:
        self._is_counted = torch.is_grad_enabled() and model.owner is None
        if not self._is_counted:
            return
        self._last_rows = None
        is_new = model not in self._token_parameters
        if is_new:
            self._token_parameters[model] = _token_parameters(model.module())
        batch = batches.describe(args, kwargs, self._token_parameters[model])
        self._passes.append((model, batch))
        if is_new:
            self._examine(model, batch)

    def end_pass(self, succeeded: bool) -> None:
        if self._is_counted and not succeeded:
            self._passes.pop()

    def begin_backward(self, create_graph: bool) -> None:
        if self._last_rows is not None:
            self._trained.append((None, batches.Batch(self._last_rows)))
            self._last_rows = None
        self._trained += self._passes
        self._passes.clear()

    def end_backward(self) -> None:
        pass

    def suspend(self) -> None:
        pass

    def resume(self) -> None:
        pass

    def drop(self) -> None:
        self._passes.clear()
        self._unspent_rows = None

    def end_update(self) -> None:
        trained, self._trained = self._trained, []
        for model, batch in trained:
            lengths = (batch.lengths or ()) if model is self._configured else ()
            if model is trained[0][0]:
                samples = self._samples(batch.rows)
                self._stages.work("training", lengths, batch.tokens, batch.positions, samples, None)
            else:
                self._stages.work("training", lengths, None, None, None, None)

    def close(self) -> None:
        pass

    def _samples(self, rows: int | None) -> int | None:
        """A batch that goes through the model twice still has only its own samples."""
        if rows is None or self._unspent_rows is None:
            return rows
        rows = min(rows, self._unspent_rows)
        self._unspent_rows -= rows
        return rows

    def _examine(self, model: KnownModel, batch: batches.Batch) -> None:
        ranks = settings.ranks_to_a_batch(model.module(), model.reducer and model.reducer())
        if ranks > 1:
            self._recorder._suggest({"model_parallel": ranks})
        self._recorder._suggest(settings.place(model, None))
        is_first = self._configured is None or self._configured.module() is None
        if batch.positions is not None and is_first and configure(self._recorder, model, True):
            self._configured = model


def configure(recorder: _core.Recorder, model: KnownModel, training: bool) -> bool:
    """Return whether the recorder now counts this model's FLOPs from lengths."""
    if not recorder._has_own_flops():
        shape = huggingface.recognise(model.module(), training=training)
        if shape is None:
            return False
        recorder._suggest({"model": shape})
    recorder._suggest(settings.place(model, None))
    return True


def _token_parameters(module: Any) -> list[str] | None:
    """The names of its forward's parameters, if it may take tokens."""
    if not any(isinstance(part, torch.nn.Embedding) for part in module.modules()):
        return None
    try:
        return list(inspect.signature(unwrapped(module).forward).parameters)
    except (TypeError, ValueError):
        return []
