"""The stages `data` and `transfer`."""

from __future__ import annotations

from types import MethodType
from typing import Any

import torch
from torch.utils.data import dataloader

from stepwatch._auto import _batches
from stepwatch._auto._loaders import key_of
from stepwatch._auto._patching import FAILED, Adapter, Leave
from stepwatch._auto._session import Session
from stepwatch._auto._tracker import Tracker

_PLACES = (str, torch.device)
_CPU = ("cpu", torch.device("cpu"))


def adapt_loaders(session: Session, adapter: Adapter) -> None:
    def begin_pass(args: tuple[Any, ...], _kwargs: dict[str, Any]) -> Leave | None:
        tracker = session.idle_tracker()
        if tracker is None:
            return None
        if _is_for_eval(session, tracker, session.loaders.meet(args[0])):
            tracker.open_in_eval("data", on_device=False)
            return lambda _iterator: tracker.close_in_eval(cancel=True)
        tracker.commit_step()
        if not (tracker.in_step and tracker.has_trained) and _may_step(session, tracker):
            tracker.start_over()
        tracker.open("data", on_device=False)
        return lambda _iterator: tracker.pause("data")  # starting workers is part of the first wait

    def begin_fetch(args: tuple[Any, ...], _kwargs: dict[str, Any]) -> Leave | None:
        tracker = session.idle_tracker()
        if tracker is None:
            return None
        loader = key_of(args[0])
        if _is_for_eval(session, tracker, loader):
            tracker.open_in_eval("data", on_device=False)
            return lambda batch: tracker.close_in_eval(cancel=batch is FAILED)
        if tracker.round:
            tracker.commit_step()
        tracker.last_loader = loader
        tracker.open("data", on_device=False)
        return end_fetch

    def end_fetch(batch: Any) -> None:
        gate, trained_on = session.gate, session.loaders.trained_on
        tracker = gate.tracker
        gate.busy = False
        if batch is FAILED:  # the loader has run out
            tracker.last_loader = None
            tracker.stages.cancel()
            return
        if tracker.flow:  # the start of the pass
            tracker.stages.pause(False)
            tracker.end_flow()
        else:
            tracker.stages.end()
        if tracker.last_loader in trained_on or not trained_on:
            tracker.in_step = True
        tracker.last_rows = rows = _batches.rows_of(batch)
        tracker.unspent_rows = None if rows is None else (tracker.unspent_rows or 0) + rows

    adapter.wrap(dataloader.DataLoader, "__iter__", begin_pass)
    # The public way, an iterator round the loader's, would change its type.
    adapter.wrap(dataloader._BaseDataLoaderIter, "__next__", begin_fetch)


def begin_announced_fetch(tracker: Tracker) -> Leave:
    """Of a framework's training batch, from any iterable. A DataLoader inside is still seen."""
    tracker.commit_step()
    if not (tracker.has_trained or tracker.in_step or tracker.flow == "data"):
        tracker.start_over()
    tracker.open("data", on_device=False)
    tracker.gate.busy = False

    def leave(batch: Any) -> None:
        if batch is FAILED:
            tracker.stages.cancel()
            return
        tracker.pause("data")
        tracker.end_flow()
        tracker.in_step = True

    return leave


def _may_step(session: Session, tracker: Tracker) -> bool:
    """A thread that only loads data must leave the steps of another alone."""
    return tracker.has_trained or bool(tracker.forwards) or session.last_trained is None


def _is_for_eval(session: Session, tracker: Tracker, loader: int) -> bool:
    if tracker.aside:
        return True
    model = session.last_trained
    if model is None or not tracker.has_trained:
        return loader in session.loaders.evaluated_on and tracker.flow == "eval"
    if not torch.is_grad_enabled():
        return True
    if loader in session.loaders.trained_on:
        return False
    return loader in session.loaders.evaluated_on or model.has_left_training()


def adapt_transfers(session: Session, adapter: Adapter) -> None:
    def move(tensor: Any, target: Any) -> Leave | None:
        if type(tensor) is not torch.Tensor or not _leaves_its_device(tensor, target):
            return None
        tracker = session.idle_tracker()
        if tracker is None or tracker.optimizer_open or session.in_pass or tracker.generation:
            return None
        in_eval = tracker.flow == "eval" and not torch.is_grad_enabled()
        if in_eval:
            tracker.open_in_eval("transfer")
        else:
            tracker.bridge()
            tracker.stages.begin("transfer", tracker.stream(), "")

        def leave(moved: Any) -> None:
            if in_eval:
                tracker.close_in_eval()
            else:
                tracker.stages.end()
            if moved is not FAILED:
                _batches.remember_source(moved, tensor)

        return leave

    def to(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Leave | None:
        return move(args[0], args[1] if len(args) > 1 else kwargs.get("device"))

    for name, enter in (("to", to), ("cuda", lambda args, _kwargs: move(args[0], "cuda"))):
        original = getattr(torch.Tensor, name)
        recorded = adapter.recorded(original, enter)
        adapter.replace(torch.Tensor, name, _TensorMethod(original, recorded, session))


def _leaves_its_device(tensor: Any, target: Any) -> bool:
    if isinstance(target, str):
        return bool(target.partition(":")[0] != tensor.device.type)
    if isinstance(target, torch.device):
        return not (tensor.is_cpu and target.type == "cpu") and (
            target.type != tensor.device.type or target.index not in (None, tensor.device.index)
        )
    if isinstance(target, torch.Tensor):
        return bool(target.device != tensor.device)
    return isinstance(target, int) and tensor.device.index != target


class _TensorMethod:
    """Stands in for a method of Tensor. The class still gives the method itself, because tensor
    subclasses compare what they are asked to run with it. So does a tensor inside a stage."""

    def __init__(self, original: Any, recorded: Any, session: Session) -> None:
        self._original = original
        self._gate = session.gate

        def call(tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
            target = args[0] if args and type(tensor) is torch.Tensor else None
            stays = type(target) in _PLACES and target in _CPU and tensor.is_cpu
            return (original if stays else recorded)(tensor, *args, **kwargs)

        self._call = call

    def __get__(self, tensor: Any, _owner: object = None) -> Any:
        if tensor is None:
            return self._original
        if self._gate.busy:
            return self._original.__get__(tensor)
        return MethodType(self._call, tensor)
