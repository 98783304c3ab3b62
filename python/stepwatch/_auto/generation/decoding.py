"""One call of `generate`, from whose passes and chosen tokens the work of each step follows."""

from __future__ import annotations

from typing import Any

from stepwatch import _core
from stepwatch._auto.generation.costs import Counted
from stepwatch._auto.generation.forward_pass import (
    CACHES,
    ForwardPass,
    cached_length,
    first_named,
    input_of,
    shape_of,
)
from stepwatch._auto.generation.readback import Readback
from stepwatch._auto.generation.requests import Requests
from stepwatch._auto.generation.sequences import Beams, Prompts, Sequences, option


class Decoding:
    def __init__(
        self, counted: Counted, args: Any, kwargs: dict[str, Any], *, is_override: bool
    ) -> None:
        """It `is_override` for a subclass's own `generate`, which most often calls the usual."""
        self.module = module = args[0]
        self.counted = counted
        self.is_override = is_override
        self.has_run = False  # its model
        self.has_tokens = False
        # It runs a step behind its stopping criteria, and so may make a token too many.
        self.may_overrun = False
        self.is_custom = kwargs.get("custom_generate") is not None
        self._prompts = prompts = Prompts(module, args[1:], kwargs)
        returned = option(module, kwargs, "num_return_sequences") or 1
        if (beams := option(module, kwargs, "num_beams") or 1) > 1:
            ends = option(module, kwargs, "eos_token_id")
            self.sequences: Sequences = Beams(prompts.rows, returned, beams, ends)
        else:
            self.sequences = Sequences(prompts.rows * returned)
        self._is_chunked = option(module, kwargs, "prefill_chunk_size") is not None
        self._is_countable = True
        self._context: int | None = None  # the positions that its model has seen
        self._length: int | None = None  # of the sequences, as the stopping criteria see them
        self._prompt_length = 0  # likewise
        # Of the open step:
        self._passes: list[ForwardPass] = []  # over its sequences, which guidance's are not
        self._drafted: int | None = None
        self._chosen = 0  # tokens for each sequence
        self._verdict: Readback | None = None

    @property
    def has_chosen(self) -> bool:
        return self._chosen > 0

    def is_next_token(self, args: Any, kwargs: dict[str, Any]) -> bool:
        """Whether this pass shows that a loop with no stopping criteria has chosen a token."""
        if not (self._passes and (self.is_custom or self.is_override)) or self._wants_prompt():
            return False
        shape, cached = shape_of(input_of(args, kwargs)), cached_length(first_named(kwargs, CACHES))
        return len(shape) > 1 and cached is not None and cached + shape[1] - 1 == self._context

    def ends_with_a_token(self) -> bool:
        """Whether its last pass gave one that no stopping criteria saw."""
        may = self.is_custom or isinstance(self.sequences, Beams)
        return bool(self._passes) and (self.has_tokens if self.is_override else may)

    def see_pass(self, args: Any, kwargs: dict[str, Any]) -> ForwardPass | None:
        self.has_run = True
        shape = shape_of(input_of(args, kwargs))
        if len(shape) < 2:
            return None
        rows, tokens = shape[0], shape[1]
        cached = cached_length(first_named(kwargs, CACHES))
        if self._passes and not self._wants_prompt():
            return ForwardPass(rows, tokens, cached or 0)
        if not self.has_tokens:
            self._prompts.see_mask(kwargs.get("attention_mask"))
        if cached is None:
            cached = self._context
        if cached is None:
            whole = self._prompts.decoder_width + (self._drafted or 0)
            cached = 0 if self._is_chunked else max(whole - tokens, 0)
        self._context = cached + tokens
        self._passes.append(ForwardPass(rows, tokens, cached))
        return self._passes[-1]

    def see_draft(self, length: int, with_draft: int) -> None:
        self._length, self._drafted = length, max(with_draft - length, 0)

    def is_news(self, ids: Any) -> bool:
        """Whether the stopping criteria are asked about a new token. They may also be asked about
        a draft that has yet to be checked."""
        if self._drafted is not None:
            return bool(self._passes)
        return len(shape := shape_of(ids)) > 1 and shape[1] != self._length

    def choose(self, ids: Any = None) -> None:
        """`ids` are the sequences with their new tokens, if those can be seen."""
        before = self._length
        self._length = shape_of(ids)[1] if ids is not None else before and before + 1
        self._chosen = max(self._length - before, 1) if before and self._length else 1
        if not self.has_tokens and ids is not None:
            self._prompt_length = shape_of(ids)[1] - self._chosen
            if isinstance(self.sequences, Beams):
                self._is_countable = self.sequences.can_be_counted(ids)

    def judge(self, has_ended: Any) -> None:
        sequences = self.sequences
        if len(sequences.live) > 1 or self.may_overrun or isinstance(sequences, Beams):
            self._verdict = Readback(has_ended) if len(shape_of(has_ended)) == 1 else None

    def end_token(self, stages: _core.Stages, requests: Requests, output: Any = None) -> None:
        """Add the step's tokens. `output` is the call's, at its last step."""
        sequences, chosen = self.sequences, self._chosen
        extended = sequences.extend()
        tokens = extended * chosen if extended is not None and self._is_countable else None
        padded = len(sequences.live) * chosen
        returned: list[int] = []  # the lengths of a search's sequences, once it is over
        if tokens is not None and isinstance(sequences, Beams):
            returned = sequences.lengths(output, self._prompt_length)
            tokens += sequences.uncounted(returned)
            padded = tokens + sequences.padding(returned)
        live = sum(sequences.live)
        self.leave_out_padding()
        accepted = None if self._drafted is None else min(chosen - 1, self._drafted)
        prefilled = None if self.has_tokens else self._prefill_tokens()
        stages.generated(
            tokens,
            padded,
            prefilled,
            live * chosen if self.has_tokens else None,
            live,
            self._drafted,
            accepted,
        )
        if self.has_tokens and isinstance(sequences, Beams):
            requests.hold(chosen, live)
        else:
            requests.give(chosen, sequences.live)
        if returned:
            requests.release([length - 1 for length in returned])  # each has had its first
        if prefilled is not None:
            requests.count_prefill(prefilled, self._prefill_padding())
            lengths, count = self._prompts.lengths(), len(sequences.live)
            if any(lengths):
                requests.set_prompts([lengths[at * len(lengths) // count] for at in range(count)])
        if self._verdict is not None:
            sequences.judge(self._verdict)
        if self._context is not None and self._drafted:
            self._context -= self._drafted - (accepted or 0)
        self._passes, self._drafted, self._chosen, self._verdict = [], None, 0, None
        self.has_tokens = True

    def leave_out_padding(self) -> None:
        padding = self._prompts.decoder_padding()
        for each in self._passes:
            each.padding, each.live = padding, self.sequences.live

    def skip_token(self) -> None:
        """For a draft model, whose tokens are no output."""
        self.leave_out_padding()
        self._passes, self.has_tokens = [], True

    def _wants_prompt(self) -> bool:
        return not self.has_tokens and (self._context or 0) < self._prompts.decoder_width

    def _prefill_tokens(self) -> int:
        computed = sum(sum(each.lengths()[1]) for each in self._passes) - (self._drafted or 0)
        return max(computed, 0) + self._prompts.encoder_tokens()

    def _prefill_padding(self) -> int:
        passes = self._passes
        in_decoder = sum(each.rows * each.tokens - sum(each.lengths()[1]) for each in passes)
        return in_decoder + self._prompts.encoder_padding()
