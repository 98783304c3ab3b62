"""Hooks torch, and the frameworks on it as each is imported."""

from __future__ import annotations

import atexit
import functools
import gc
import os
import weakref
from collections.abc import Callable
from typing import Any

import torch

from stepwatch import _core
from stepwatch._auto import _data, _distributed, _frameworks, _generate, _optimizers, _passes
from stepwatch._auto._patching import Adapter, hide_from_compiler
from stepwatch._auto._session import Session
from stepwatch._import_hook import call_after


def install(recorder: _core.Recorder) -> Session:
    session = Session(recorder)
    waits = session.adapter("imports")

    def adapt_after(package: str, name: str, adapt: Callable[[Session, Adapter], Any]) -> None:
        waits.on_removal(call_after(package, functools.partial(session.adapt, name, adapt), name))

    session.adapt("the process", _follow_process)
    session.adapt("forward and backward passes", _passes.adapt)
    session.adapt("data loaders", _data.adapt_loaders)
    session.adapt("transfers", _data.adapt_transfers)
    session.adapt("optimizers", _optimizers.adapt)
    session.adapt("collectives", _distributed.adapt)
    session.adapt("garbage collection", _adapt_gc)
    for package, adapt in _frameworks.BY_PACKAGE.items():
        adapt_after(package, f"checkpoints and evaluation in {package}", adapt)
    adapt_after("transformers.generation.utils", "generate", _generate.adapt)
    follow_compiler = functools.partial(_follow_compiler, session)
    waits.on_removal(call_after("torch._dynamo", follow_compiler, "torch.compile"))
    return session


def _follow_process(session: Session, adapter: Adapter) -> None:
    def at_exit() -> None:
        adapter.attempt(session.finish)

    def in_child(reference: weakref.ref[Session] = weakref.ref(session)) -> None:  # noqa: B008
        if inherited := reference():
            inherited.set_active(False)
            inherited.in_pass = None

    atexit.register(at_exit)
    adapter.on_removal(lambda: atexit.unregister(at_exit))
    os.register_at_fork(after_in_child=in_child)


def _adapt_gc(session: Session, adapter: Adapter) -> None:
    gc.callbacks.append(session.collections)
    adapter.on_removal(lambda: gc.callbacks.remove(session.collections))


def _follow_compiler(session: Session) -> None:
    try:
        hide_from_compiler()
    except Exception:
        session.close()  # the compiler would trace the hooks, and recompile
        raise
    session.adapt("compilation", _adapt_compiler)


def _adapt_compiler(session: Session, adapter: Adapter) -> None:
    handler, gate = torch._dynamo.callback_handler, session.gate
    was_busy: list[bool] = []

    def start(*_cause: object) -> None:
        session.has_compiled = True
        if adapter.on:
            gate.tracker.stages.begin("compile", None, "")
            was_busy.append(gate.busy)
            gate.busy = True

    def end(*_cause: object) -> None:
        if was_busy:
            gate.busy = was_busy.pop()
            gate.tracker.stages.end()

    def register() -> None:
        if start not in handler.start_callbacks:
            handler.register_start_callback(start)
            handler.register_end_callback(end)

    def unregister() -> None:
        if start in handler.start_callbacks:
            handler.remove_start_callback(start)
            handler.remove_end_callback(end)

    register()
    adapter.on_removal(unregister)
    # `torch.compiler.reset` clears the callbacks.
    adapter.wrap(handler, "clear", lambda *_: lambda _result: register())
