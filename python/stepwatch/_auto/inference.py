"""One thread's way through a loop of inference: passes and waits in, sections and steps out.

It knows no framework. A step is held at the end of each pass, since that may be its last. What
begins the next step, or a wait for a request, gives it the time since and ends it.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, Protocol

from stepwatch import _core
from stepwatch._auto.idleness import UnseenWaits
from stepwatch._auto.program import Model, Program
from stepwatch._auto.protocols import FAILED, End, Streams, WorkCounter
from stepwatch._auto.turns import LONGEST_TURN, InferredModel, Turns

BEFORE_FORWARD = "before forward"
AFTER_DATA = "between data and forward"
BETWEEN_PASSES = "between forward passes"
AFTER_FORWARD = "after forward"
AFTER_LOADER = "between epochs"
BETWEEN_GENERATIONS = "between generate calls"
# So many steps after a generation are taken to prepare the next, and to be unlike its steps.
_STEPS_BESIDE_GENERATION = 16
_MOST_PASSES_ON_FIRST_BATCH = 8  # a benchmark takes one batch, and runs it again and again


class Thread(Protocol):
    busy: bool

    @property
    def stream(self) -> Streams: ...


class Inference:
    def __init__(
        self,
        thread: Thread,
        stages: _core.Stages,
        program: Program,
        work: WorkCounter,
        on_step: Callable[[], object],
    ) -> None:
        self.is_under_way = False
        self.is_generating = False
        self.unseen_waits = UnseenWaits()
        self._thread = thread
        self._stages = stages
        self._program = program
        self._work = work
        self._on_step = on_step
        self._is_main = threading.get_ident() == threading.main_thread().ident
        # A main thread may only warm a model up, and then wait for the threads that serve.
        self._has_served = not self._is_main
        self._turns = Turns()
        self._place = ""  # of the time that is passing
        self._is_held = False  # a step is, since a pass has ended
        self._is_outside = True  # the time that is passing is in no step
        self._is_idle = False  # and the thread waits for a request
        self._sees_waits = False
        self._awaits_input = False  # as far as the last wait tells
        self._empty_queues: set[int] = set()  # the ids of those polled in vain since the last pass
        self._has_start = False  # a batch or a request began the open step
        self._steps = self._steps_at_request = 0  # that have ended
        self._batches = 0  # since the last pass that had none
        self._loader: Callable[[], object] | None = None  # gives the iterator, while that lives
        self._has_samples = self._has_tokens = False  # those of the open pass count
        self._calls = 0  # that are open, and whose passes are one step
        self._steps_beside_generation = 0
        # Of a model that is seen in parts: the open pass, its first and its latest part.
        self._in_parts: InferredModel | None = None
        self._first_part = self._part = 0
        self._has_open_sections = False

    # Passes

    def begin_model(self, model: Model, runs_as: InferredModel | None, phase: str) -> End:
        """Of a call of the model, which is a whole pass or a part of one."""
        inferred, is_first_part = (runs_as, None) if runs_as else model.inferred()
        if is_first_part is None:
            return self.begin_pass(inferred, None, phase)
        return self.begin_part(inferred, id(model), is_first_part)

    def begin_pass(self, model: InferredModel, samples: int | None = None, phase: str = "") -> End:
        """`samples` are given by an engine whose work is not counted otherwise. A `phase` of
        generation is a section round the model's."""
        self._enter_pass(model)
        self._open_sections(model, phase)
        self._thread.busy = True

        def end(output: Any) -> None:
            self._thread.busy = False
            for _section in range(3 if phase else 2):
                self._stages.end()
            if output is not FAILED and self._has_samples and samples is not None:
                self._stages.work("prefill", (), None, None, samples, None)
            self._end_pass(output is not FAILED)

        return end

    def begin_generating_pass(self, model: InferredModel, phase: str) -> End:
        """Of the program's own decode loop, in which each pass is a step."""
        self._program.has_generated, self._steps_beside_generation = True, 0
        if self.is_under_way:
            self._begin_own_step(BETWEEN_PASSES)
            self._has_start = False
        return self.begin_pass(model, None, phase)

    def begin_part(self, model: InferredModel, part: int, is_first: bool) -> End:
        """Of a model whose own call is not seen. It owns the time between its parts."""
        stages = self._stages
        if model is not self._in_parts or is_first or part == self._first_part:
            self._enter_pass(model)
            self._in_parts, self._first_part = model, part
        elif not self._has_open_sections:
            stages.claim("forward")
        if not self._has_open_sections:
            self._open_sections(model)
        self._part, self._has_open_sections, self._thread.busy = part, True, True
        return self._end_part

    def _end_part(self, output: Any) -> None:
        self._thread.busy = False
        model = self._in_parts
        if model is None or output is FAILED:
            self._close_parts(succeeded=False)
            self._in_parts = None
        elif model.last_part in (0, self._part):
            self._close_parts(succeeded=True)

    def _close_parts(self, *, succeeded: bool) -> None:
        if self._has_open_sections:
            self._has_open_sections = False
            self._stages.pause(False)
            self._stages.pause(False)
            if self._in_parts and self._in_parts.last_part:
                self._stages.finish_paused()
            self._end_pass(succeeded)

    def _leave_parts(self) -> None:
        if model := self._in_parts:
            self._close_parts(succeeded=True)
            self._in_parts, model.last_part = None, self._part
            self._stages.finish_paused()

    def _enter_pass(self, model: InferredModel) -> None:
        if not self.is_under_way:
            self._start()
        if self._in_parts:
            self._leave_parts()
        self._empty_queues.clear()
        turns = self._turns
        if self._steps and not model.has_run:  # it may have been loaded meanwhile
            self._leave_gap("")
            if self._is_held:
                self._stages.skip_time()
        else:
            self._leave_gap(BETWEEN_PASSES if self._is_held else self._place)
        if turns.in_a_row >= (LONGEST_TURN if self._batches > 1 else _MOST_PASSES_ON_FIRST_BATCH):
            self._loader = None  # the program has left it
        if not self._has_batch():
            if self._batches:
                self._batches = 0
                self._work.leave_batch()
            if self._is_held and not self._calls and turns.begins_step(model):
                self._end_step(is_mid_turn=True)
        if self._is_outside:
            self._enter_step()
        if turns.first is None and self._steps_beside_generation:
            self._steps_beside_generation -= 1
            self._stages.exclude_step()
        joins_round = not model.has_run and turns.in_a_row > 0
        turns.add(model)
        self._has_samples = model is turns.first and not (self._calls or joins_round)
        self._has_tokens = not self._program.has_generated  # or else tokens are those generated

    def _open_sections(self, model: InferredModel, phase: str = "") -> None:
        stream = self._thread.stream()
        self._stages.begin("forward", stream, "")
        if phase:
            self._stages.begin(phase, stream, "")
        self._stages.begin(model.name, stream, "")

    def _end_pass(self, succeeded: bool) -> None:
        self._work.end_inference(succeeded, self._has_samples, self._has_tokens)
        self._has_samples = self._has_tokens = False  # the later parts of a pass bring none
        self._place = AFTER_FORWARD if self._has_start else BETWEEN_PASSES
        if succeeded:
            self._is_held = True
            self._stages.hold_step_until_read()
        self._begin_gap()
        self._note_loop()

    def begin_call(self, samples_of: Callable[[Any], int | None]) -> End:
        """Of a pipeline, whose passes are one step however often each model runs."""
        if self.is_under_way and not self._calls:
            self._begin_own_step(BEFORE_FORWARD)
        self._calls += 1

        def end(result: Any) -> None:
            self._calls -= 1
            if self._is_held and not self._calls:
                samples = None if result is FAILED else samples_of(result)
                self._stages.work("prefill", (), None, None, samples, None)
                self._leave_parts()
                self._leave_gap(AFTER_FORWARD)
                self._end_step()
                self._place = BEFORE_FORWARD
                self._begin_gap()

        return end

    # What comes before them

    def begin_fetch(self) -> None:
        if not (self._calls or self.is_generating):
            self._begin_own_step(AFTER_DATA)

    def fetched(self, loader: Callable[[], object] | None) -> None:
        """`loader` gives the iterator while that lives. It is None if there was no batch."""
        self._batches += 1
        if self._calls or self.is_generating:
            return
        self._loader, self._has_start = loader, loader is not None
        self._place = AFTER_LOADER if loader is None else AFTER_DATA
        self._is_outside = loader is None
        if loader is None and self.is_under_way:
            self._begin_gap()

    def begin_input(self, name: str) -> End:
        """Of a call that makes a model's input, with no loader round it."""
        stages = self._stages
        if not self._calls and not self._has_batch() and self._turns.seems_complete():
            self._begin_own_step(AFTER_DATA, is_mid_turn=True)
        else:
            self._leave_gap(self._place)
        stages.begin("data", None, "")
        stages.begin(name, None, "")
        self._thread.busy = True

        def end(_result: object) -> None:
            self._thread.busy = False
            stages.end()
            stages.end()
            self.end_nested()

        return end

    def _begin_own_step(self, place: str, *, is_mid_turn: bool = False) -> None:
        """Something that is no pass shows that a step begins."""
        self._leave_parts()
        self._leave_gap(AFTER_FORWARD if self._is_held else self._place)
        self._end_step(is_mid_turn=is_mid_turn)
        if self._is_outside:
            self._enter_step()
        self._place, self._has_start = place, True

    def _has_batch(self) -> bool:
        return self._loader is not None and self._loader() is not None

    # Generation, which makes its own steps

    def begin_generation(self) -> None:
        if self._program.trains:  # on another thread
            self._stages.skip_time()
            return
        if not self.is_under_way:
            self._start()
        self._empty_queues.clear()
        self._leave_parts()
        self._leave_gap(BETWEEN_PASSES if self._is_held else self._place)
        self._end_step()
        self._stages.finish_paused()
        self._is_outside = True
        self._enter_step()
        if self._is_new_thread():  # another may wait for its tokens, and is not idle then
            self._stages.end_idle()
        self.is_generating = self._program.has_generated = True

    def end_generation(self) -> None:
        if not self.is_generating:
            return
        self.is_generating, self._is_outside = False, True
        if self._is_new_thread():
            self._stages.begin_idle()
        self._place = AFTER_FORWARD if self._sees_waits else BETWEEN_GENERATIONS
        self._steps_beside_generation = _STEPS_BESIDE_GENERATION
        self._begin_gap()
        self._note_loop()
        self._steps += 1

    def _is_new_thread(self) -> bool:
        """As one is that was started for this call."""
        return not (self._is_main or self._steps or self._sees_waits)

    # Waits for a request

    def begin_wait(self) -> None:
        self._sees_waits = True
        if not self._is_idle:
            self._leave_parts()
            self._leave_gap(AFTER_FORWARD if self._is_held else self._place)
            self._end_step()
            if self._is_outside and self._place:  # as after a generation
                self._stages.skip_time()
        self._place, self._is_outside, self._is_idle, self._loader = "", True, True, None
        if not self._awaits_input:  # or else its stacks are kept until `note_silence`
            self._stages.begin_idle()

    def end_wait(self) -> None:
        if not self.is_under_way:
            self._start()
        self._awaits_input = False
        self._empty_queues.clear()
        self.begin_wait()  # whose beginning may not have been seen
        self._enter_step()
        if self._has_served:
            self._stages.end_idle()
        self._place, self._has_start, self._steps_at_request = BEFORE_FORWARD, True, self._steps

    def end_wait_for_input(self) -> None:
        """The wait was for no request after all, and is part of the step that follows."""
        if self._is_idle:
            self._is_outside = self._is_idle = False
            self._stages.name_gap(BETWEEN_PASSES)
            self._place, self._has_start, self._awaits_input = BEFORE_FORWARD, True, True

    def begin_poll(self, queue: int) -> None:
        """The time since the queue was found empty was idle, if no pass has come between."""
        if queue in self._empty_queues:
            self.unseen_waits.cancel()
            self._leave_parts()
            self._end_step(extends=False)
            self._is_idle = True
            self.end_wait()

    def found_empty(self, queue: int) -> None:
        if not self._empty_queues:
            self.begin_nested()
            self.end_nested(reads_output=self._is_held)
        self._empty_queues.add(queue)
        self._stages.begin_idle()

    def may_wait(self) -> bool:
        """Whether a wait that begins now could be one for the next request."""
        return self.is_under_way and not (self._thread.busy or self.is_generating or self._calls)

    # The time between sections

    def begin_nested(self) -> None:
        """Before any other section, such as a copy to the device."""
        if not (self.is_generating or self._has_open_sections):
            self._leave_gap(self._place)

    def end_nested(self, reads_output: bool = False) -> None:
        if not (self.is_generating or self._has_open_sections or self._thread.busy):
            if reads_output:
                self._stages.extend_step()
            self._begin_gap()

    def _begin_gap(self) -> None:
        if self._sees_waits:
            self._has_served = True
            return
        if self._has_batch():
            self.unseen_waits.cancel()
            return
        self.unseen_waits.begin(self._place is BETWEEN_GENERATIONS)
        if not (self._is_main or self._steps):  # so nothing will tell of its silence
            self.note_silence()

    def note_silence(self) -> None:
        """From any thread. Until then the gap's stacks are kept for the step that it may be in."""
        if (self._is_idle and self._awaits_input) or self.unseen_waits.is_possible:
            self._stages.begin_idle()

    def _note_loop(self) -> None:
        """To watch for its end costs more than a thread that serves one request should bear."""
        if self._steps > self._steps_at_request or (self._is_main and not self._sees_waits):
            self._on_step()

    def _leave_gap(self, place: str) -> None:
        if not self._sees_waits and self.unseen_waits.end():
            self._end_step(extends=False)
            self._is_outside = self._is_idle = True
            self._enter_step()
        elif place:
            self._stages.name_gap(place)

    # Steps

    def _start(self) -> None:
        program = self._program
        self.is_under_way = True
        # A thread that is started for a request has seen nothing of the wait for it.
        if not self._has_batch():
            self._is_outside, self._is_idle = True, program.has_inferred and not self._is_main
            self._place = ""
        program.has_inferred = True
        program.inferences.add(self)
        program.on_inference(self)

    def _enter_step(self) -> None:
        (self._stages.skip_idle_time if self._is_idle else self._stages.skip_time)()
        self._is_outside = self._is_idle = False

    def _end_step(self, *, is_mid_turn: bool = False, extends: bool = True) -> None:
        if self._is_held:
            if extends:
                self._stages.extend_step()
            self._stages.commit_step()
            self._steps += 1
            self._is_held = self._has_start = False
            self._loader = None
        self._turns.end_step(is_mid_turn=is_mid_turn)

    def finish(self) -> None:
        """The time since the last pass may be anything's."""
        if self.is_under_way:
            self._leave_parts()
            self._end_step(extends=False)
            self.is_under_way = False

    def recover(self) -> None:
        """After an error in an adapter."""
        self._in_parts, self._has_open_sections, self.is_generating = None, False, False
        self._work.end_inference(False, False, False)
