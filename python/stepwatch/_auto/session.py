"""One `auto()`: its adapters, and a loop for each thread."""

from __future__ import annotations

import atexit
import functools
import gc
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

from stepwatch import _core
from stepwatch._auto.adapter import Adapter
from stepwatch._auto.loop import Loop
from stepwatch._auto.loop_end import AtThreadEnd, LoopEnd
from stepwatch._auto.program import Program
from stepwatch._auto.protocols import WorkCounter
from stepwatch._import_hook import call_after

Install: TypeAlias = Callable[["Session", Adapter], object]


class Framework(Protocol):
    is_tracing: Callable[[], bool]

    def activate(self) -> bool:
        """At the first call that is seen in a process. Return whether to record this process."""

    def new_work(self, session: Session, stages: _core.Stages) -> WorkCounter | None: ...
    def shape_of(self, args: Any, kwargs: Any) -> Sequence[int]: ...


class _NoFramework:
    """Until the program imports torch, which one that uses only an engine never does."""

    is_tracing: Callable[[], bool] = staticmethod(lambda: False)

    def activate(self) -> bool:
        return True

    def new_work(self, session: Session, stages: _core.Stages) -> None:
        return None

    def shape_of(self, args: Any, kwargs: Any) -> Sequence[int]:
        return ()


class Session:
    def __init__(self, recorder: _core.Recorder) -> None:
        self.recorder = recorder
        self.program = Program()
        self.closed = False
        self.active = False
        # While one thread runs a training pass, the calls of others are parts of it: replicas
        # of a model, and recomputation on the threads that run a backward pass.
        self.in_pass = False
        self.updated_in_compiled_code = False
        self.profile_modules: Callable[[], None] = lambda: None  # until torch is there
        self.profile_operators: Callable[[], None] = lambda: None
        self.before_call: Callable[[Loop], None] | None = None  # an outermost one, of any adapter
        self.before_finish: Callable[[], None] = lambda: None
        self._framework: Framework = _NoFramework()
        self._counters: weakref.WeakSet[_Guarded] = weakref.WeakSet()
        self._ends: weakref.WeakSet[LoopEnd] = weakref.WeakSet()  # each thread's
        self._adapters: dict[str, Adapter] = {}
        self._own_recorder = None if recorder is _core.process_recorder else recorder
        self._gc_callback = _core.GcCallback(self._own_recorder)
        self._counting = self._new_adapter("FLOPs", lambda: None)
        self.facts = _core.Facts(recorder)
        self.noting = self._new_adapter("facts", lambda: None)  # for calls from other adapters
        self.thread = _Thread(self._new_loop)
        self._only_while_inferring: list[str] = []
        self.program.on_training = self._end_inference
        self.adapt("the process", _follow_process)

    def use(self, framework: Framework) -> None:
        """Loops that an engine has begun go on, and count the framework's work from now."""
        self._framework = framework
        self._set_active(False)  # so that it is asked
        for counter in list(self._counters):
            counter.use(framework.new_work(self, counter.stages))

    def adapt(self, name: str, install: Install) -> None:
        """Once for each name."""
        if not self.closed and name not in self._adapters:
            adapter = self._new_adapter(name, self._recover)
            adapter.attempt(install, self, adapter)

    def withdraw(self, name: str) -> None:
        """Remove an adapter, so that it can be put back round another's hooks."""
        if name in self._adapters:
            self._adapters.pop(name).remove()

    def after_import(self, package: str, name: str, action: Callable[[], object]) -> None:
        self._adapters["the process"].on_removal(call_after(package, action, name))

    def adapt_after_import(self, package: str, name: str, install: Install) -> None:
        self.after_import(package, name, functools.partial(self.adapt, name, install))

    def adapt_while_inferring(self, package: str, name: str, install: Install) -> None:
        """Its hooks go when training begins. Once for each name."""
        if name not in self._only_while_inferring:
            self._only_while_inferring.append(name)
            self.after_import(package, name, lambda: self._adapt_if_inferring(name, install))

    def loop(self) -> Loop | None:
        """Return this thread's loop, if this process is recorded."""
        return self.thread.loop if self.active or self._activate() else None

    def idle_loop(self) -> Loop | None:
        """Return this thread's loop, if a section of its own may begin."""
        loop: Loop = self.thread.loop
        if loop.busy or not (self.active or self._activate()):
            return None
        if self.updated_in_compiled_code:
            self._end_compiled_step(loop)
        if self.before_call is not None:
            self.before_call(loop)
        return loop

    def finish(self) -> None:
        thread = self.thread
        if self.active:
            self.before_finish()
            if self.updated_in_compiled_code:
                self._end_compiled_step(thread.loop)
            thread.loop.finish(long_after=thread.end.has_ended)
            thread.loop.stages.end_loop()
        for end in list(self._ends):
            end.join()
        self._set_active(False)

    def close(self) -> None:
        self.closed = True
        self.finish()
        for adapter in reversed(self._adapters.values()):
            adapter.remove()

    def _new_adapter(self, name: str, recover: Callable[[], None]) -> Adapter:
        is_early = isinstance(self._framework, _NoFramework)
        is_tracing = self._is_tracing if is_early else self._framework.is_tracing
        self._adapters[name] = Adapter(name, recover, is_tracing)
        return self._adapters[name]

    def _adapt_if_inferring(self, name: str, install: Install) -> None:
        if self.program.has_inferred:
            self.adapt(name, install)

    def _end_inference(self) -> None:
        for name in reversed(self._only_while_inferring):
            if adapter := self._adapters.get(name):
                adapter.remove()

    def _is_tracing(self) -> bool:
        return self._framework.is_tracing()

    def _shape_of(self, args: Any, kwargs: Any) -> Sequence[int]:
        return self._framework.shape_of(args, kwargs)

    def _new_loop(self) -> tuple[Loop, LoopEnd]:
        stages = _core.Stages(self._own_recorder)
        work: Any = _Guarded(stages, self._counting)
        work.use(self._framework.new_work(self, stages))
        self._counters.add(work)
        end = LoopEnd(
            lambda: loop.busy or loop.is_updating,
            stages.end_loop,
            lambda: loop.inference.note_silence(),
        )
        loop: Loop = Loop(stages, self.program, work, self._shape_of, end.step)
        self._ends.add(end)
        return loop, end

    def _set_active(self, active: bool) -> None:
        self.active = self._gc_callback.active = active

    def _activate(self) -> bool:
        self._set_active(not self.closed and self._framework.activate())
        if self.active:
            _core.note_automatic_recording(self.recorder)
        return self.active

    def _end_compiled_step(self, loop: Loop) -> None:
        if loop.has_trained:
            self.updated_in_compiled_code = False
            loop.updated_unseen(since_last_section=True)

    def _recover(self) -> None:
        self.in_pass = False
        self.thread.loop.recover()


class _Thread(threading.local):
    def __init__(self, new_loop: Callable[[], tuple[Loop, LoopEnd]]) -> None:
        self.loop, self.end = new_loop()
        self.at_its_end = AtThreadEnd(self.end.end_with_thread)


class _Guarded:
    """An error in counting costs the counts, and not the times."""

    def __init__(self, stages: _core.Stages, adapter: Adapter) -> None:
        self.stages = stages
        self._adapter = adapter

    def use(self, work: WorkCounter | None) -> None:
        for name in (name for name in vars(WorkCounter) if not name.startswith("_")):
            setattr(self, name, _guarded(work, name, self._adapter))


def _guarded(work: WorkCounter | None, name: str, adapter: Adapter) -> Callable[..., None]:
    if work is None:
        return lambda *_arguments: None

    def handle(error: BaseException) -> None:
        if not isinstance(error, Exception):
            raise error
        adapter.attempt(work.close)
        adapter.fail(error)

    return _core.guarded(adapter, handle, getattr(work, name))


def _follow_process(session: Session, adapter: Adapter) -> None:
    def at_exit() -> None:
        adapter.attempt(session.finish)

    def in_child(reference: weakref.ref[Session] = weakref.ref(session)) -> None:  # noqa: B008
        if inherited := reference():
            inherited._set_active(False)
            inherited.in_pass = False
            for end in list(inherited._ends):
                end.stop()

    atexit.register(at_exit)
    adapter.on_removal(lambda: atexit.unregister(at_exit))
    os.register_at_fork(after_in_child=in_child)
    gc.callbacks.append(session._gc_callback)
    adapter.on_removal(lambda: gc.callbacks.remove(session._gc_callback))
