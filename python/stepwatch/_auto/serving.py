"""Reports the calls in which a thread that runs a model waits for its next request."""

from __future__ import annotations

import functools
import selectors
import sys
import threading
from typing import Any

from stepwatch._auto import inputs
from stepwatch._auto.adapter import Adapter
from stepwatch._auto.idleness import Clients, Handover, loop_pauses
from stepwatch._auto.inference import Inference
from stepwatch._auto.loop_end import AtThreadEnd, LoopEnd
from stepwatch._auto.protocols import FAILED, End
from stepwatch._auto.session import Session

_UNBOUNDED = 1 << 15  # items; a process's queue with no bound has the largest that a semaphore may
_EXECUTORS = 0  # in place of a queue's id, since a task does not know its executor
_FRAMES_TO_CALLER = 2  # from a hook, through the adapter's wrapper


class _Thread(threading.local):
    """Only of threads that have run a model, so that no other is given a loop."""

    inference: Inference | None = None
    at_its_end: AtThreadEnd | None = None
    handover: Handover | None = None


class Serving:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._thread = _Thread()
        self._handlers: set[int] = set()  # the ids of the servers that have run a model
        self._handovers: dict[int, Handover] = {}  # by the id of the queue that is waited on
        self._last_to_work = 0  # of the threads that run a model

    def adapt(self, session: Session, adapter: Adapter) -> None:
        """The first request is under way when its model runs, so these hooks come first."""
        session.program.on_inference = functools.partial(adapter.attempt, self._start, adapter)
        adapt = functools.partial(self._adapt_later, session.adapt_after_import)
        adapt("socketserver", "BaseServer", "finish_request", self._begin_connection)
        adapt("http.server", "BaseHTTPRequestHandler", "parse_request", self._begin_request)
        adapt("http.server", "BaseHTTPRequestHandler", "handle_one_request", self._begin_reading)
        adapt("concurrent.futures.thread", "_WorkItem", "run", self._begin_work_item)

    def _start(self, adapter: Adapter, inference: Inference) -> None:
        session, thread = self._session, self._thread
        if thread.inference is None and threading.current_thread() is not threading.main_thread():
            end = functools.partial(adapter.attempt, _end, inference, session.thread.end)
            thread.at_its_end = AtThreadEnd(end)
        thread.inference, self._last_to_work = inference, threading.get_ident()
        inputs.adapt(session)
        session.adapt_while_inferring("selectors", "an event loop's waits", self._adapt_selector)
        adapt = functools.partial(self._adapt_later, session.adapt_while_inferring)
        adapt("socket", "socket", "accept", _begin_accept)
        adapt("queue", "Queue", "get", self._begin_get)
        adapt("queue", "Queue", "empty", self._begin_empty)
        adapt("queue", "Queue", "put", self._begin_put)
        adapt("concurrent.futures.thread", "ThreadPoolExecutor", "submit", self._begin_submit)
        adapt("multiprocessing.queues", "Queue", "get", self._begin_get)
        adapt("multiprocessing.queues", "Queue", "empty", self._begin_empty)

    def _adapt_later(self, adapt: Any, module: str, kind: str, name: str, begin: Any) -> None:
        def install(_session: Session, adapter: Adapter) -> None:
            adapter.wrap(getattr(sys.modules[module], kind), name, begin)

        adapt(module, f"waits for requests in {module}.{kind}.{name}", install)

    def _adapt_selector(self, _session: Session, adapter: Adapter) -> None:
        adapter.wrap(selectors.DefaultSelector, "select", self._begin_select)

    def _waiting(self) -> Inference | None:
        """A forked child inherits its parent's, and is not active until it runs a model."""
        inference, session = self._thread.inference, self._session
        is_inferring = session.active and session.program.has_inferred
        return inference if inference and is_inferring and inference.may_wait() else None

    def _end_request(self, _result: object = None) -> None:
        if inference := self._waiting():
            inference.begin_wait()

    def _end_wait(self, _result: object = None) -> None:
        if inference := self._waiting():
            inference.end_wait()

    def _begin_connection(self, args: tuple[Any, ...], _kwargs: object) -> End:
        self._begin_for(args[0])
        return functools.partial(self._end_for, args[0])

    def _begin_request(self, args: tuple[Any, ...], _kwargs: object) -> None:
        self._begin_for(vars(args[0]).get("server"))

    def _begin_reading(self, args: tuple[Any, ...], _kwargs: object) -> End:
        return functools.partial(self._end_for, vars(args[0]).get("server"))

    def _begin_for(self, server: object) -> None:
        if self._thread.inference is not None:
            self._end_wait()
        elif id(server) in self._handlers and self._session.program.has_inferred:
            loop = self._session.idle_loop()
            if loop is not None and loop.infers:
                loop.inference.end_wait()

    def _end_for(self, server: object, _result: object) -> None:
        if self._waiting():
            self._handlers.add(id(server))
            self._end_request()

    def _begin_work_item(self, _args: object, _kwargs: object) -> End:
        self._end_handover(_EXECUTORS, None)
        return lambda _result: self._begin_handover(_EXECUTORS)

    def _begin_submit(self, _args: object, _kwargs: object) -> None:
        self._note_sender(_EXECUTORS)

    def _begin_put(self, args: tuple[Any, ...], _kwargs: object) -> None:
        self._note_sender(id(args[0]))

    def _note_sender(self, queue: int) -> None:
        if handover := self._handovers.pop(queue, None):
            handover.note_sender()

    def _begin_handover(self, queue: int) -> None:
        if inference := self._waiting():
            inference.begin_wait()
            if not (Clients.exist() or self._session.program.has_generated):
                self._thread.handover = self._handovers[queue] = Handover()

    def _end_handover(self, queue: int, result: object) -> None:
        """A wait in which another thread took work may have been a wait for this one's turn."""
        if inference := self._waiting():
            handover, self._thread.handover = self._thread.handover, None
            self._handovers.pop(queue, None)
            last, self._last_to_work = self._last_to_work, threading.get_ident()
            is_alone = last == threading.get_ident()
            if handover and is_alone and result is not FAILED and not handover.was_idle():
                inference.end_wait_for_input()
            else:
                inference.end_wait()

    def _begin_select(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> End | None:
        """Others than an event loop, such as `subprocess`, wait here for input."""
        caller = sys._getframe(_FRAMES_TO_CALLER).f_globals.get("__name__")
        timeout = args[1] if len(args) > 1 else kwargs.get("timeout")
        if caller != "asyncio.base_events" or timeout == 0:
            return None
        self._end_request()
        return self._end_wait

    def _begin_get(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> End | None:
        inference, queue = self._waiting(), args[0]
        if inference is None or _reads_ahead(queue):
            return None
        if (args[1] if len(args) > 1 else kwargs.get("block")) is False:
            return _begin_poll(inference, id(queue), if_empty=FAILED)
        inference.begin_poll(id(queue))
        if "_maxsize" in vars(queue):  # another process fills it, whose code cannot be seen
            inference.begin_wait()
            return self._end_wait
        self._begin_handover(id(queue))
        return functools.partial(self._end_handover, id(queue))

    def _begin_empty(self, args: tuple[Any, ...], _kwargs: object) -> End | None:
        inference = self._waiting()
        if inference is None or _reads_ahead(args[0]):
            return None
        return _begin_poll(inference, id(args[0]), if_empty=True)


def _begin_poll(inference: Inference, queue: int, if_empty: object) -> End:
    def end(result: object) -> None:
        if result is if_empty and loop_pauses():
            inference.found_empty(queue)

    inference.begin_poll(queue)
    return end


def _reads_ahead(queue: object) -> bool:
    """Such a queue mostly has a bound, or it would fill the memory."""
    fields = vars(queue)
    bound = fields.get("maxsize") or fields.get("_maxsize") or _UNBOUNDED
    return 0 < bound < _UNBOUNDED and not Clients.exist()


def _begin_accept(_args: object, _kwargs: object) -> End:
    return lambda result: setattr(
        Clients, "have_connected", Clients.have_connected or type(result) is tuple
    )


def _end(inference: Inference, loop_end: LoopEnd) -> None:
    if inference.may_wait():
        inference.begin_wait()
    loop_end.end_with_thread()  # now, since the program may keep its `Thread` for ever
