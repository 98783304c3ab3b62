"""The batch of one call of `generate`: its prompts, and which of its sequences have ended."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch._C import DisableTorchFunction

from stepwatch._auto.generation.forward_pass import first_named, shape_of
from stepwatch._auto.generation.readback import Readback
from stepwatch._auto.torch.work import batches
from stepwatch._auto.torch.work.host_values import values_of


def option(module: Any, kwargs: dict[str, Any], name: str) -> Any:
    configs = (kwargs.get("generation_config"), vars(module).get("generation_config"))
    values = (kwargs.get(name), *(getattr(config, name, None) for config in configs))
    return next((value for value in values if value is not None), None)


class Prompts:
    def __init__(self, module: Any, args: Any, kwargs: dict[str, Any]) -> None:
        embeddings = kwargs.get("inputs_embeds")
        first = args[0] if args else first_named(kwargs, ("inputs", "input_ids"))
        has_encoder = getattr(vars(module).get("config"), "is_encoder_decoder", False) is True
        with DisableTorchFunction():
            is_text = len(shape_of(first)) == 2 and not first.is_floating_point()
            text = shape_of(embeddings) or (shape_of(first) if is_text else ())
            shape = text or shape_of(batches.first_tensor((first, kwargs)))
        self.rows: int = shape[0] if shape else 1
        self._has_encoder = has_encoder
        self._width: int = text[1] if len(text) > 1 else 0
        self._is_encoded = kwargs.get("encoder_outputs") is not None
        self._mask: Readback | None = None
        self._lengths: list[int] | None = None
        self.see_mask(kwargs.get("attention_mask"))

    @property
    def decoder_width(self) -> int:
        """With padding, and what is cached already."""
        return 0 if self._has_encoder else self._width

    def see_mask(self, mask: Any) -> None:
        """The first that covers the prompts counts: the program's, or one that `generate` made."""
        shape = shape_of(mask)
        if self._lengths or self._mask or len(shape) != 2 or not 0 < self._width <= shape[1]:
            return
        self._width = shape[1]
        with DisableTorchFunction():
            if (values := values_of(mask)) is not None:
                self._lengths = values.nonzero_by_row()
            else:
                self._mask = Readback(mask)

    def lengths(self) -> list[int]:
        """Of the text, whether an encoder or the decoder takes it."""
        if self._mask is not None and (mask := self._mask.arrived()) is not None:
            self._mask = None
            self.see_mask(mask)
        return self._lengths or [self._width] * self.rows

    def decoder_padding(self) -> list[int]:
        return [0] if self._has_encoder else [self._width - each for each in self.lengths()]

    def encoder_tokens(self) -> int:
        return sum(self.lengths()) if self._has_encoder and not self._is_encoded else 0

    def encoder_padding(self) -> int:
        tokens = self.encoder_tokens()
        return self._width * len(self.lengths()) - tokens if tokens else 0


class Sequences:
    """Those that are returned, a row each."""

    def __init__(self, count: int) -> None:
        self.live = [True] * count  # as far as is known: the others' rows are padding
        self._verdicts: deque[Readback] = deque()  # of the stopping criteria, on earlier tokens

    def judge(self, verdict: Readback) -> None:
        self._verdicts.append(verdict)

    def extend(self) -> int | None:
        """Return how many of them get the next token, if that is known."""
        while self._verdicts:
            has_ended = self._verdicts[0].values()
            if has_ended is None:
                return None
            self._verdicts.popleft()
            self._apply(has_ended)
        return sum(self.live)

    def _apply(self, has_ended: list[bool]) -> None:
        if any(has_ended):  # a sequence of several codebooks has a row for each
            self.live = _without(self.live, has_ended, all)


class Beams(Sequences):
    """A search goes on after a candidate has ended, and may yet return that one. So the later
    tokens of that prompt are counted only as the search returns."""

    def __init__(self, prompts: int, returned: int, beams: int, end_tokens: Any) -> None:
        super().__init__(prompts * returned)
        if isinstance(end_tokens, Tensor):
            end_tokens = Readback(end_tokens).values() if end_tokens.is_cpu else None
        is_list = isinstance(end_tokens, list | tuple)
        self._end_tokens = (set(end_tokens) if is_list else {end_tokens}) - {None}
        self._returned, self._rows = returned, prompts * beams
        self._is_certain = [True] * prompts
        self._counted = 0

    def can_be_counted(self, ids: Any) -> bool:
        """The lengths of a batch on a device could be read only with a wait."""
        with DisableTorchFunction():
            return ids.is_cpu or len(self.live) == 1 or not self._end_tokens

    def extend(self) -> int:
        is_known = super().extend() is not None
        tokens = sum(self._is_certain) * self._returned if is_known else 0
        self._counted += tokens
        return tokens

    def lengths(self, output: Any, start: int) -> list[int]:
        """Of the sequences in the search's output, after the `start` tokens of their prompts."""
        sequences = dict.get(output, "sequences") if isinstance(output, dict) else output
        if len(shape := shape_of(sequences)) != 2:
            return []
        if shape[0] == 1 or not self._end_tokens:
            return [shape[1] - start] * shape[0]
        return [self._length_of(row[start:]) for row in Readback(sequences).values() or ()]

    def uncounted(self, lengths: list[int]) -> int:
        return max(sum(lengths) - self._counted, 0)

    def padding(self, lengths: list[int]) -> int:
        """What a prompt's sequences wait for those of another. Its own search is no padding."""
        each = self._returned
        longest = [max(lengths[at : at + each]) for at in range(0, len(lengths), each)]
        return each * (max(longest, default=0) * len(longest) - sum(longest))

    def _apply(self, has_ended: list[bool]) -> None:
        if len(has_ended) > self._rows:
            self._is_certain = _without(self._is_certain, has_ended, any)
        elif self._end_tokens:  # an older transformers shows only the beams that go on
            self._is_certain = [False] * len(self._is_certain)

    def _length_of(self, tokens: list[int]) -> int:
        ends = (at + 1 for at, token in enumerate(tokens) if token in self._end_tokens)
        return next(ends, len(tokens))


def _without(
    flags: list[bool], has_ended: list[bool], ends: Callable[[list[bool]], bool]
) -> list[bool]:
    """Each flag stands for an equal share of the rows."""
    rows, rest = divmod(len(has_ended), len(flags))
    if rest:
        return flags
    return [on and not ends(has_ended[at * rows : (at + 1) * rows]) for at, on in enumerate(flags)]
