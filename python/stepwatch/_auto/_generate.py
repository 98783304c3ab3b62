"""transformers' `generate`, in which each new token is a step."""

from __future__ import annotations

from typing import Any

import torch

from stepwatch import _core
from stepwatch._auto import _batches
from stepwatch._auto._patching import FAILED, Adapter, Leave
from stepwatch._auto._session import Session
from stepwatch._auto._tracker import Tracker


def adapt(session: Session, adapter: Adapter) -> None:
    from transformers.generation.utils import GenerationMixin

    def enter(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Leave | None:
        tracker = session.idle_tracker()
        if tracker is None or tracker.generation is not None or session.in_pass:
            return None
        if not tracker.has_trained and not session.optimizers.alive:
            return Generation(session, tracker, args, kwargs).finish
        # In a training job, steps are the optimizer's.
        if tracker.in_step and not tracker.aside:
            tracker.open("generate")
            return tracker.close
        tracker.open_in_eval("generate")
        return tracker.close_in_eval

    adapter.wrap(GenerationMixin, "generate", enter)


class Generation:
    def __init__(
        self, session: Session, tracker: Tracker, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self._module = module = args[0]
        self._tracker = tracker
        model = session.models.get(id(module)) or session.recogniser.meet(module)
        session.recogniser.examine_generator(model)
        self._has_flops = model.is_configured

        def option(name: str) -> Any:
            configs = (kwargs.get("generation_config"), module.generation_config)
            values = (kwargs.get(name), *(getattr(config, name, None) for config in configs))
            return next((value for value in values if value is not None), None)

        self._beams = option("num_beams") or 1
        ends = option("eos_token_id")
        self._ends = set(torch.as_tensor(() if ends is None else ends).flatten().tolist())
        prompt = args[1:2] or [kwargs[name] for name in ("inputs",) if name in kwargs]
        self._prompt = _batches.describe(prompt, kwargs, ["input_ids"])
        self._contexts: list[int] = []
        self._live: list[bool] = []
        self._passes = 0
        self._sampling = False
        self._request = _core.Request(recorder=session.recorder)
        tracker.start_over()
        tracker.generation = self

    def enter_module(self, module: Any, args: Any, kwargs: dict[str, Any]) -> Leave:
        tracker = self._tracker
        if module is not self._module:  # an encoder, or a draft model
            tracker.open("encode" if self._passes == 0 else "draft")
            return tracker.close
        self._end_token()
        tracker.open("forward")
        tracker.stages.begin("decode" if self._passes else "prefill", tracker.stream(), "")
        self._count(_batches.named_inputs(["input_ids"], args, kwargs))
        self._passes += 1
        return self._leave_model

    def _leave_model(self, _output: Any) -> None:
        tracker = self._tracker
        tracker.stages.end()
        tracker.close()
        tracker.stages.begin("sample", tracker.stream(), "")
        self._sampling = True

    def _count(self, inputs: Any) -> None:
        names = ("decoder_input_ids", "input_ids", "inputs_embeds")
        ids = next((inputs[name] for name in names if inputs.get(name) is not None), None)
        if ids is None:
            return
        rows, stages = ids.shape[0], self._tracker.stages
        if self._passes == 0:
            lengths = self._prompt.lengths or ()
            copies = rows // max(len(lengths), 1) if self._has_flops else 0
            self._contexts = [length for length in lengths for _ in range(copies)]
            self._live = [True] * rows
            stages.work("prefill", self._contexts, rows // self._beams, None, None, None)
            return
        if ids.is_cpu and ids.ndim == 2 and self._beams == 1 and rows == len(self._live) > 1:
            last = zip(self._live, ids[:, -1].tolist(), strict=True)
            self._live = [live and token not in self._ends for live, token in last]
        self._contexts = [length + 1 for length in self._contexts]
        contexts = [each for each, live in zip(self._contexts, self._live, strict=False) if live]
        stages.work("decode", contexts, sum(self._live) // self._beams, None, None, None)

    def _end_token(self) -> None:
        if self._sampling:
            self._sampling = False
            stages = self._tracker.stages
            stages.end()
            self._request.chunk()
            stages.hold_step(True)
            stages.commit_step()

    def finish(self, output: Any) -> None:
        self._tracker.generation = None
        if output is FAILED:
            if self._sampling:
                self._tracker.stages.cancel()
            self._request.cancel()
            return
        # A pass that checks a draft's tokens gives several.
        sequences = getattr(output, "sequences", output)
        prompt = self._prompt
        if prompt.rows == 1 and prompt.positions and not self._module.config.is_encoder_decoder:
            more = sequences.shape[-1] - prompt.positions - self._passes
            if more > 0 and self._sampling:
                self._tracker.stages.work("decode", (), more, None, None, None)
        self._end_token()
        self._request.finish()
