"""transformers' `generate`, in which each new token is a step."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Literal

import torch

from stepwatch import _core
from stepwatch._auto.adapter import Adapter
from stepwatch._auto.loop import Loop
from stepwatch._auto.protocols import FAILED, End
from stepwatch._auto.session import Session
from stepwatch._auto.torch.models import KnownModel, Models
from stepwatch._auto.torch.passes import Passes
from stepwatch._auto.torch.transfers import follow_device
from stepwatch._auto.torch.work import batches, configure, settings
from stepwatch._auto.torch.work.operators import OperatorWatch


def adapt(passes: Passes, models: Models, session: Session, adapter: Adapter) -> None:
    from transformers.generation.utils import GenerationMixin

    configured: dict[KnownModel, bool] = {}  # the last model, and whether its FLOPs are known

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> End | None:
        loop = session.idle_loop()
        if loop is None or loop in passes.generations or session.in_pass:
            return None
        model = models.by_id.get(id(args[0])) or models.register(args[0])
        follow_device(session, loop, model.streams())
        if loop.is_training:  # so steps are the optimizer's
            return loop.begin_generation(lambda output: _sequences(output).shape[-1])
        is_new = model not in configured
        if is_new:
            configured.clear()
            configured[model] = configure(session.recorder, model, False)
        generation = Generation(session.recorder, loop, configured[model], args, kwargs)
        if is_new and configured[model]:
            generation.wants_dtype_of = model
        passes.generations[loop] = generation.begin_pass

        def end(output: Any) -> None:
            del passes.generations[loop]
            generation.finish(output)

        return end

    adapter.wrap(GenerationMixin, "generate", begin)


def _sequences(output: Any) -> Any:
    return getattr(output, "sequences", output)


def _token_ids(given: Any) -> set[int] | None:
    """None for those on a device, which cannot be read without a wait."""
    if isinstance(given, torch.Tensor):
        return set(given.flatten().tolist()) if given.is_cpu else None
    if given is None:
        return set()
    return set(given) if isinstance(given, Iterable) else {given}


class Generation:
    def __init__(
        self,
        recorder: _core.Recorder,
        loop: Loop,
        has_flops: bool,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        self._module = module = args[0]
        self.wants_dtype_of: KnownModel | None = None
        self._recorder = recorder
        self._loop = loop
        self._has_flops = has_flops

        def option(name: str) -> Any:
            configs = (kwargs.get("generation_config"), module.generation_config)
            values = (kwargs.get(name), *(getattr(config, name, None) for config in configs))
            return next((value for value in values if value is not None), None)

        self._beams = option("num_beams") or 1
        self._ends = _token_ids(option("eos_token_id"))
        most = option("max_new_tokens")
        self._may_end_early = self._ends != set() and not (
            most and option("min_new_tokens") == most
        )
        self._hides_padding = False  # rows that have ended stay in a batch that is on a device
        prompt = args[1:2] or [kwargs[name] for name in ("inputs",) if name in kwargs]
        with torch._C.DisableTorchFunction():
            self._prompt = batches.describe(prompt, kwargs, ["input_ids"])
        self._contexts: list[int] = []
        self._live: list[bool] = []
        self._passes = 0
        self._sampling = False
        self._request = _core.Request(recorder=recorder)
        loop.stages.finish_paused()
        loop.stages.skip_time()

    def begin_pass(self, module: Any, args: Any, kwargs: dict[str, Any]) -> End:
        loop = self._loop
        if module is not self._module:  # an encoder, or a draft model
            return loop.begin_nested("encode" if self._passes == 0 else "draft")
        self._end_token()
        end_forward = loop.begin_nested("forward")
        loop.stages.begin("decode" if self._passes else "prefill", loop.stream(), "")
        self._count(batches.named_inputs(["input_ids"], args, kwargs))
        self._passes += 1
        end_watch = self._watch_dtype() if self.wants_dtype_of else None

        def end(output: Any) -> None:
            if end_watch is not None:
                end_watch()
            loop.stages.end()
            end_forward(output)
            loop.stages.begin("sample", loop.stream(), "")
            self._sampling = True

        return end

    def _watch_dtype(self) -> Callable[[], None]:
        """The weights do not tell it, if the model casts them or turns autocast on itself."""
        model, self.wants_dtype_of = self.wants_dtype_of, None
        watch = OperatorWatch()
        watch.start(False)

        def end() -> None:
            watch.stop()
            if watch.dtypes:
                with torch._C.DisableTorchFunction():
                    self._recorder._suggest(settings.place(model, watch.dtypes))

        return end

    def _count(self, inputs: Any) -> None:
        names = ("decoder_input_ids", "input_ids", "inputs_embeds")
        ids = next((inputs[name] for name in names if inputs.get(name) is not None), None)
        if ids is None:
            return
        rows = ids.shape[0]
        if self._passes == 0:
            lengths = self._prompt.lengths
            copies = rows // max(len(lengths), 1) if self._has_flops else 0
            self._contexts = [length for length in lengths for _ in range(copies)]
            self._live = [True] * rows
            is_batch = self._beams == 1 < rows
            self._hides_padding = (
                is_batch and self._may_end_early and not (ids.is_cpu and self._ends)
            )
            self._add_work("prefill", self._contexts)
            return
        if (
            self._ends
            and ids.is_cpu
            and ids.ndim == 2
            and self._beams == 1
            and rows == len(self._live) > 1
        ):
            last = zip(self._live, ids[:, -1].tolist(), strict=True)
            self._live = [live and token not in self._ends for live, token in last]
        self._contexts = [length + 1 for length in self._contexts]
        contexts = [each for each, live in zip(self._contexts, self._live, strict=False) if live]
        self._add_work("decode", contexts)

    def _add_work(self, kind: Literal["prefill", "decode"], contexts: list[int]) -> None:
        rows = sum(self._live) // self._beams
        tokens, padded = (None, rows) if self._hides_padding else (rows, None)
        self._loop.stages.work(kind, contexts, tokens, padded, None, None)

    def _end_token(self) -> None:
        if self._sampling:
            self._sampling = False
            stages = self._loop.stages
            stages.end()
            self._request.chunk()
            stages.hold_step(True)
            stages.commit_step()

    def finish(self, output: Any) -> None:
        if output is FAILED:
            if self._sampling:
                self._loop.stages.cancel()
            self._request.cancel()
            return
        # A pass that checks a draft's tokens gives several.
        sequences = _sequences(output)
        prompt = self._prompt
        if prompt.rows == 1 and prompt.positions and not self._module.config.is_encoder_decoder:
            more = sequences.shape[-1] - prompt.positions - self._passes
            if more > 0 and self._sampling:
                self._loop.stages.work("decode", (), more, None, None, None)
        self._end_token()
        self._request.finish()
