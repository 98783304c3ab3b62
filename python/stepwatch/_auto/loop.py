"""One thread's way through a training loop: events in, sections and steps out.

It knows no framework. Each `begin_` event returns the event that ends it, which takes the call's
result, or FAILED.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

from stepwatch import _core
from stepwatch._auto.program import Model, Program, has_left_training
from stepwatch._auto.purpose import Purpose, Purposes

End: TypeAlias = Callable[[Any], None]
FAILED = object()


class Work(Protocol):
    """Counts a loop's samples, tokens and FLOPs."""

    def fetched(self, batch: Any) -> None: ...
    def begin_pass(self, model: Any, args: Any, kwargs: Any) -> None: ...
    def end_pass(self, succeeded: bool) -> None: ...
    def begin_backward(self, create_graph: bool) -> None: ...
    def end_backward(self) -> None: ...
    def suspend(self) -> None: ...
    def resume(self) -> None: ...
    def drop(self) -> None: ...
    def end_update(self) -> None: ...
    def close(self) -> None: ...


class After:
    """The last thing that the loop did, which owns or names the time until the next."""

    def __init__(self, *, place: str = "", section: str = "", is_outside: bool = False) -> None:
        self.place, self.section, self.is_outside = place, section, is_outside


SET_UP = After()
UNKNOWN_PASSES = After()
DATA = After(place="between data and forward")
LAST_BATCH = After(place="between data and forward")
POSSIBLE_FORWARD = After(place="between forward and backward")
FORWARD = After(place="between forward and backward")
BACKWARD = After(place="after backward")
UPDATE = After(place="after optimizer")
ROLLOUT = After(section="rollout")
EVAL_PASS = After(section="eval", is_outside=True)
EVALUATION = After(place="after evaluation", is_outside=True)
CHECKPOINT = After(place="after checkpoint", is_outside=True)


class Step(enum.Enum):
    NONE = enum.auto()  # no batch or pass has begun one
    OPEN = enum.auto()
    HELD = enum.auto()  # open, while something that is no part of it runs


class Loop:
    def __init__(
        self,
        stages: _core.Stages,
        program: Program,
        work: Work,
        shape_of: Callable[[Any, Any], Sequence[int]],
        on_step: Callable[[], object] = lambda: None,
    ) -> None:
        self.stages = stages
        self.work = work
        self.busy = False  # inside a section in which a model's call is no pass of its own
        self.stream: Callable[[], _core.Stream | None] = lambda: None  # of the last model's device
        self.updates = 0
        self._program = program
        self._shape_of = shape_of
        self._on_step = on_step
        self._purposes = Purposes(program)
        self._after = SET_UP
        self._step = Step.NONE
        self.has_trained = False
        self._announced = 0  # evaluations that a framework has begun
        self._loader: int | None = None  # fetched from, for a purpose not yet known
        self._lead: Model | None = None  # the first model of the open step
        self._has_hidden_passes = False  # as in a compiled function
        self._round: set[int] = set()  # the optimizers that have stepped in this step
        self._update_depth = 0
        self.is_updating = False

    @property
    def is_training(self) -> bool:
        return self.has_trained or bool(self._program.optimizers.alive)

    # Batches

    def begin_epoch(self, loader: int, has_grad: bool, has_workers: bool) -> End:
        if self._is_for_eval(loader, has_grad):
            return self._begin_eval_fetch(lambda _iterator: not has_workers)
        self._end_round()
        if self._after in (UPDATE, LAST_BATCH) and self._step is Step.NONE and self.has_trained:
            self._name_gap("between epochs")
            self.stages.skip_time()
        elif self.has_trained or self._lead is not None or self._program.last_trained is None:
            if not self.has_trained:
                self._step = Step.NONE
            self._return_to_training()  # which a thread that only loads data never does
        self._begin("data", None)
        return self._end_data_piece  # starting workers is part of the first wait

    def begin_fetch(self, loader: int, has_grad: bool, has_workers: bool) -> End:
        if self._is_for_eval(loader, has_grad):
            return self._begin_eval_fetch(lambda batch: batch is FAILED and not has_workers)
        self._begin_fetch()
        self._loader = loader
        self.work.suspend()
        return self._end_fetch_from_workers if has_workers else self._end_fetch

    def begin_announced_fetch(self) -> End:
        """Of a framework's training batch, from any iterable. A loader inside is still seen."""
        if self._after is not DATA:
            self._end_round()
            self._return_to_training()
        self._begin("data", None)
        self.busy = False

        def end(batch: Any) -> None:
            if batch is FAILED:
                self.stages.cancel()
                self._after = LAST_BATCH
            else:
                self._end_data_piece(batch)
                self.stages.settle()
                self._step = Step.OPEN

        return end

    def begin_stopping_workers(self) -> End:
        """Of a loader that the program has left before its end."""
        if self._announced or self._after is EVAL_PASS:
            return self._begin_eval_fetch(None)
        return self.begin_nested("data", on_device=False)

    def _begin_fetch(self) -> None:
        if self._round:
            self._end_round()
        if self._after.is_outside:
            self._return_to_training()
        elif self._after is not DATA:
            self._leave_gap()
        self._begin("data", None)

    def _end_data_piece(self, _result: object) -> None:
        self.busy = False
        self.stages.pause(False)
        self._after = DATA

    def _end_fetch(self, batch: Any) -> None:
        self.work.resume()
        if batch is FAILED:  # the loader has run out
            self.busy = False
            self.stages.cancel()
            self._loader = None
            if self._after is not FORWARD:
                self._after = LAST_BATCH
            return
        self.busy = False
        if self._after is FORWARD:  # the next step's batch, fetched early
            self.stages.end()
        else:
            self.stages.pause(False)
            self.stages.settle()
            self._after = DATA
        trained_on = self._program.loaders.trained_on
        if self._loader in trained_on or not trained_on:
            self._step = Step.OPEN
        self.work.fetched(batch)

    def _end_fetch_from_workers(self, batch: Any) -> None:
        if batch is not FAILED:
            self._end_fetch(batch)
            return
        self.work.resume()
        self.busy = False
        self.stages.end()
        self._loader = None
        if self._after is not FORWARD:
            self._after = LAST_BATCH
        if self.has_trained and self._step is Step.NONE:
            self.stages.hold_step(False)  # the workers' shutdown is a wait of the next step

    def _is_for_eval(self, loader: int, has_grad: bool) -> bool:
        if self._announced:
            return True
        model, loaders = self._program.last_trained, self._program.loaders
        if model is None or not self.has_trained:
            return loader in loaders.evaluated_on and self._after is EVAL_PASS
        if not has_grad:
            return True
        if loader in loaders.trained_on:
            return False
        return loader in loaders.evaluated_on or has_left_training(model)

    def _begin_eval_fetch(self, is_void: Callable[[Any], bool] | None) -> End:
        self._hold_open_step()
        return self._begin_in(EVAL_PASS, "data", None, is_void)

    # Passes

    def begin_pass(
        self, model: Model, has_grad: bool, args: Any, kwargs: Any, is_later_part: bool = False
    ) -> End:
        """A model whose own call is not seen comes in parts, and owns the time between them."""
        if self._announced or (has_grad and has_left_training(model)):
            return self._begin_eval_pass()
        if is_later_part and self._after in (FORWARD, POSSIBLE_FORWARD):
            self.stages.claim("forward")
            self._after = FORWARD
        if has_grad:
            return self._begin_training_pass(model, args, kwargs)
        if not self.is_training:
            self._begin("forward", self.stream())
            return self._end
        purpose = self._purpose_of(model, args, kwargs)
        if purpose is Purpose.EVALUATION:
            return self._begin_eval_pass()
        if purpose is Purpose.UNKNOWN:
            return self._begin_unknown()
        if purpose is Purpose.ROLLOUT:
            return self._begin_rollout_pass(model, args, kwargs)
        return self._begin_forward(model, args, kwargs)

    def _purpose_of(self, model: Model, args: Any, kwargs: Any) -> Purpose:
        after = self._after
        if after is EVAL_PASS:
            return Purpose.EVALUATION
        if after is UNKNOWN_PASSES:
            return Purpose.UNKNOWN
        if after is ROLLOUT:
            is_over = self._purposes.ends_rollout(self._shape_of(args, kwargs))
            return Purpose.FORWARD if is_over else Purpose.ROLLOUT
        if self._step is Step.NONE and after is not DATA:
            return self._purposes.of_first_pass(model, self._shape_of(args, kwargs), self.updates)
        if after is FORWARD or (self._step is Step.OPEN and model.is_in_training_mode()):
            return Purpose.FORWARD
        is_trained = model.trained_mode is not None or model.is_optimized()
        return Purpose.EVALUATION if is_trained else Purpose.FORWARD

    def _begin_training_pass(self, model: Model, args: Any, kwargs: Any) -> End:
        program = self._program
        if not program.optimizers.alive:
            if not self.has_trained:
                return self._begin_possible_training_pass(model, args, kwargs)
            self._end_step_if_updated()
        elif self._after is POSSIBLE_FORWARD:
            self._step = Step.NONE
        if self._purposes.wants_training_shape:
            purpose = self._purposes.learn(self._shape_of(args, kwargs))
            if self._after is UNKNOWN_PASSES:
                self._decide(purpose)
        model.trained_mode = model.is_in_training_mode()
        program.last_trained = model
        return self._begin_forward(model, args, kwargs)

    def _begin_possible_training_pass(self, model: Model, args: Any, kwargs: Any) -> End:
        """With no optimizer, only a backward pass will show that this is training."""
        if not model.is_in_training_mode():
            self._after = SET_UP
            self._begin("forward", self.stream())
            return self._end
        if self._lead is not None and self._after is not FORWARD:
            self._step = Step.NONE
        self._program.last_trained = model
        end_forward = self._begin_forward(model, args, kwargs)

        def end(output: Any) -> None:
            end_forward(output)
            self._after = POSSIBLE_FORWARD

        return end

    def _begin_forward(self, model: Model, args: Any, kwargs: Any) -> End:
        if self._step is Step.OPEN and not self._after.is_outside:
            self._leave_gap()
        else:
            self._return_to_training()
        self._step = Step.OPEN
        self._begin("forward", self.stream())
        if self._lead is None:
            self._lead = model
        elif self._lead.name != model.name:
            self._program.has_several_models = True
        if self._program.has_several_models:
            self.stages.begin(model.name, self.stream(), "")
            self.work.begin_pass(model, args, kwargs)
            return self._end_named_forward
        self.work.begin_pass(model, args, kwargs)
        return self._end_forward

    def _end_named_forward(self, output: Any) -> None:
        self.stages.end()
        self._end_forward(output)

    def _end_forward(self, output: Any) -> None:
        self.work.end_pass(output is not FAILED)
        self.busy = False
        self.stages.pause(False)
        self._after = FORWARD

    def _begin_eval_pass(self) -> End:
        loaders = self._program.loaders
        if self._loader is not None:
            loaders.evaluated_on.add(self._loader)
            # Until one is known for training it may be this, as with pseudo-labels.
            if loaders.trained_on:
                self._loader = None
        return self._begin_in(EVAL_PASS, "forward", self.stream())

    def _begin_rollout_pass(self, model: Model, args: Any, kwargs: Any) -> End:
        if self._after is not ROLLOUT:
            self._end_round()
            self._return_to_training()
        end_section = self._begin_in(ROLLOUT, "forward", self.stream())
        self.work.begin_pass(model, args, kwargs)

        def end(output: Any) -> None:
            self.work.end_pass(output is not FAILED)
            end_section(output)

        return end

    def _begin_unknown(self) -> End:
        """Nothing is recorded until `_decide` takes all of the time."""
        if self._after is not UNKNOWN_PASSES:
            self._return_to_training()
            self._after = UNKNOWN_PASSES
        self.busy = True
        return lambda _output: setattr(self, "busy", False)

    def _decide(self, purpose: Purpose) -> None:
        self.stages.claim(purpose.value)
        self.stages.settle()
        self._after = SET_UP
        if purpose is not Purpose.EVALUATION:
            self._step = Step.OPEN

    def begin_generation(self, length_of: Callable[[Any], int]) -> End:
        """Of sequences, in a program that trains."""
        is_fed = self._step is Step.OPEN and not self._after.is_outside
        if self._announced or (self._after is EVAL_PASS and self._loader_feeds_eval()):
            return self._begin_in(EVAL_PASS, "generate", self.stream())
        if is_fed or self._purposes.trains_on_generations:
            self._end_round()
            self._return_to_training()
            self._step = Step.OPEN
            self._begin("generate", self.stream())
            self.work.suspend()
            return self._end_generation
        if self.has_trained or self._after is EVAL_PASS:
            end = self._begin_in(EVAL_PASS, "generate", self.stream())
        else:
            end = self._begin_unknown()

        def end_and_measure(sequences: Any) -> None:
            end(sequences)
            if sequences is not FAILED:
                self._purposes.generated(length_of(sequences))

        return end_and_measure

    def _loader_feeds_eval(self) -> bool:
        return self._program.loaders.feed_training or not self._purposes.trains_on_generations

    def _end_generation(self, result: Any) -> None:
        self.work.resume()
        self._end(result)
        self._after = FORWARD

    def begin_backward(self, create_graph: bool, then: str = "") -> End:
        """`then` names the section that `stages.hand_over` begins."""
        if self._announced or self._after is EVAL_PASS:  # as when a model gives forces
            if self._announced or create_graph or not self._has_hidden_passes:
                return self._begin_in(EVAL_PASS, "backward", self.stream())
            self._return_to_training()
        if self._lead is None and self._after is not SET_UP:
            self.stages.claim("forward")  # no model's call was seen
        elif self._step is not Step.OPEN:
            self._return_to_training()
        self._has_hidden_passes = self._lead is None
        self.has_trained = True
        self._leave_gap()
        self._step = Step.OPEN
        if self._loader is not None:
            self._program.loaders.trained_on.add(self._loader)
            self._program.loaders.feed_training = True
            self._loader = None
        self.stages.settle()
        self._begin("backward", self.stream(), then)
        self.work.begin_backward(create_graph)
        return self._end_differentiation if create_graph else self._end_backward

    def _end_differentiation(self, result: Any) -> None:
        self.work.end_backward()
        self._end(result)
        self._after = FORWARD  # a penalty on these gradients is part of the loss

    def _end_backward(self, result: Any) -> None:
        self.work.end_backward()
        self._end(result)
        self._after = BACKWARD
        if not self._program.optimizers.alive and result is not FAILED:
            if model := self._program.last_trained:
                model.note_gradients()
                self._hold_update(_BY_HAND, complete=False)
            else:
                self.updated_unseen()

    # Updates

    def begin_update(self, optimizer: int, *, has_closure: bool = False) -> None:
        """Updates nest, as when one optimizer wraps another."""
        self._update_depth += 1
        if self._update_depth == 1 and optimizer in self._round:
            self._end_round()
        if not has_closure:
            self._open_update()

    def begin_closure(self) -> End:
        """It runs the forward and backward passes, beside the update."""
        self._pause_update()
        depth, self._update_depth = self._update_depth, 0

        def end(result: Any) -> None:
            if result is not FAILED:  # or else the update fails too
                self._update_depth = depth
                self._open_update()

        return end

    def end_update(self, optimizer: int) -> None:
        if self._update_depth == 0:
            return
        self._update_depth -= 1
        if self._update_depth == 0:
            self._pause_update()
            self.has_trained = True
            self._after = UPDATE
            self._round.add(optimizer)
            is_last = self._program.optimizers.completes(self._round, optimizer)
            self._hold_update(optimizer, complete=is_last)

    def begin_update_part(self, name: str) -> End | None:
        """Of something that goes with the update, such as clipping."""
        if not self.has_trained or self.is_updating or self._announced:
            return None
        if self._after.is_outside:
            self._return_to_training()
        elif self._has_hidden_passes and self._after is DATA:
            self.stages.claim("forward")
        else:
            self._leave_gap()
        self._begin("optimizer", self.stream())
        self.stages.begin(name, None, "")
        return self._end_update_part

    def _end_update_part(self, _result: object) -> None:
        self.busy = False
        self.stages.end()
        self.stages.pause(True)

    def updated_unseen(self, *, since_last_section: bool = False) -> None:
        """The step is over, though no update was seen to begin or end."""
        if since_last_section:
            self.stages.claim("optimizer")
        self._end_round()
        if self._step is not Step.NONE:
            self._hold_update(_BY_HAND, complete=True)
            self._after = UPDATE
            self._end_round()

    def _open_update(self) -> None:
        if not self.is_updating:
            if self._after is EVAL_PASS and self.has_trained:
                self._return_to_training()
            self._leave_gap()
            self.stages.settle()
            self.work.end_update()
            self.stages.begin("optimizer", self.stream(), "")
            self.is_updating = True

    def _pause_update(self) -> None:
        if self.is_updating:
            self.is_updating = False
            self.stages.pause(True)

    def _hold_update(self, optimizer: int, *, complete: bool) -> None:
        if optimizer == _BY_HAND:
            self.work.end_update()
        self.stages.hold_step(complete)
        self._step = Step.NONE
        self._round.add(optimizer)
        self.updates += 1
        if complete:
            self._lead = None
            if self.updates > len(self._round):  # so the step is closed, and waits for no batch
                self._round.clear()
        self._on_step()

    def _end_step_if_updated(self) -> None:
        """With no optimizer, gradients that are still there are being accumulated."""
        model = self._program.last_trained
        if _BY_HAND in self._round and (model is None or model.has_cleared_gradients()):
            self._round.clear()
            self._lead = None
            self.stages.commit_step()

    def _end_round(self) -> None:
        if self._round == {_BY_HAND} and self._after is BACKWARD:
            self._end_step_if_updated()
        elif self._round:
            self._round.clear()
            self._program.optimizers.forget_idle()
            self.stages.commit_step()
            if self._step is Step.NONE:
                self._lead = None

    # Beside the steps

    def begin_evaluation(self) -> End:
        """For a framework that says when it evaluates."""
        self._begin_aside("eval", "before evaluation")
        self.busy = False
        self._announced += 1
        return self.end_evaluation

    def end_evaluation(self, _result: object = None) -> None:
        if self._announced:
            self._announced -= 1
            self._end_aside(EVALUATION)

    def begin_checkpoint(self) -> End:
        self._begin_aside("checkpoint", "before checkpoint")
        return lambda _result: self._end_aside(CHECKPOINT)

    def begin_nested(
        self, name: str, *, on_device: bool = True, is_void: Callable[[Any], bool] | None = None
    ) -> End:
        """Of a section that can come anywhere, and leaves the loop where it is. A call whose result
        `is_void` is not counted."""
        stream = self.stream() if on_device else None
        after, was_busy = self._after, self.busy
        if not (was_busy or self.is_updating or self._announced):
            if after.section:
                return self._begin_in(after, name, stream, is_void)
            self._leave_gap()
        self.stages.begin(name, stream, "")
        self.busy = True

        def end(result: Any) -> None:
            self.busy = was_busy
            self._end_unless_void(is_void, result)

        return end

    def _begin_aside(self, name: str, place: str) -> None:
        if not self._announced:
            self._leave_training(place)
            self._hold_open_step()
        self._begin(name, None)
        self.work.suspend()

    def _end_aside(self, after: After) -> None:
        self.work.resume()
        self._end(None)
        if not self._announced:
            self._after = after
            self._leave_out_of_steps()

    def _begin_in(
        self,
        stretch: After,
        name: str,
        stream: _core.Stream | None,
        is_void: Callable[[Any], bool] | None = None,
    ) -> End:
        """Begin a section inside an evaluation or a rollout, which own the time between theirs."""
        if not self._announced:
            if self._after is stretch:
                self.stages.claim(stretch.section)
            elif stretch is EVAL_PASS:
                self._leave_training("before evaluation")
            self._begin(stretch.section, None)
        if stretch is EVAL_PASS:
            self.work.suspend()
        self.stages.begin(name, stream, "")
        self.busy = True

        def end(result: Any) -> None:
            self._end_unless_void(is_void, result)
            self.busy = False
            if stretch is EVAL_PASS:
                self.work.resume()
            if not self._announced:
                self.stages.pause(False)
                self._after = stretch
                if stretch.is_outside:
                    self._leave_out_of_steps()

        return end

    def _end_unless_void(self, is_void: Callable[[Any], bool] | None, result: Any) -> None:
        if is_void is not None and is_void(result):
            self.stages.cancel()
        else:
            self.stages.end()

    def _leave_training(self, place: str) -> None:
        if self._after is UNKNOWN_PASSES:
            self._decide(Purpose.EVALUATION)
        elif self._step is Step.NONE and self._after in (UPDATE, LAST_BATCH, BACKWARD):
            self._name_gap(place)
        else:
            self._leave_gap()
        self.stages.settle()
        if self._step is Step.NONE:
            self._end_round()

    def _hold_open_step(self) -> None:
        if self._step is Step.OPEN and self.has_trained and not self._announced:
            self._leave_gap()
            self.stages.hold_step(False)
            self._step = Step.HELD

    def _leave_out_of_steps(self) -> None:
        if not self.has_trained:
            self._step = Step.NONE
        elif self._step is not Step.OPEN:
            self.stages.skip_time()

    # The time between sections

    def _name_gap(self, place: str) -> None:
        if self.has_trained or self._program.optimizers.alive:
            self.stages.name_gap(place)

    def _leave_gap(self) -> None:
        after = self._after
        if after.place:
            self._name_gap(after.place)
        elif after.section:
            self.stages.claim(after.section)
            self.stages.settle()

    def _return_to_training(self) -> None:
        """Before a batch or pass that may begin a step."""
        after = self._after
        if after is UNKNOWN_PASSES:
            self._decide(Purpose.EVALUATION)
        is_set_up = not self.has_trained and self._step is Step.NONE and after is not ROLLOUT
        if after.section or not is_set_up:
            self._leave_gap()
        if is_set_up:
            self.stages.settle()
            self.stages.skip_time()
            self.work.drop()
            self._lead = None
        elif after.is_outside and self._step is not Step.OPEN:
            self.stages.skip_time()
        if self._step is Step.HELD:
            self._step = Step.OPEN
        if is_set_up or after.is_outside:
            self._after = DATA

    def _begin(self, name: str, stream: _core.Stream | None, then: str = "") -> None:
        if self.is_updating:  # the update raised, and so never reported its end
            self.is_updating, self._update_depth = False, 0
            self.stages.end()
        self.stages.begin(name, stream, then)
        self.busy = True

    def _end(self, _result: object) -> None:
        self.busy = False
        self.stages.end()

    # The end

    def finish(self, *, long_after: bool = False) -> None:
        """`long_after` the loop's end, the time since its last section is not the loop's."""
        if self._after is UNKNOWN_PASSES:
            self._decide(Purpose.EVALUATION)
        elif self._after is EVAL_PASS and not long_after:
            self._leave_gap()
        self.stages.settle()
        if self._round:
            self._round.clear()
            self.stages.commit_step()
        self.work.close()

    def recover(self) -> None:
        """After an error in an adapter."""
        while self.stages.depth():
            self.stages.cancel()
        self.busy = self.is_updating = False
        self._update_depth = self._announced = 0


_BY_HAND = 0  # in place of an optimizer's key
