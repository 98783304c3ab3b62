"""The shape of a decoder's pass, from its arguments and its output. None of their methods runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from torch import Tensor
from torch._C import DisableTorchFunction

from stepwatch._auto.torch.work.containers import fields_of

CACHES = ("cache", "past_key_values", "cache_params")
INPUTS = ("decoder_input_ids", "decoder_inputs_embeds", "input_ids", "inputs_embeds")

_Value = TypeVar("_Value")


class ForwardPass:
    __slots__ = ("cached", "live", "logits", "padding", "rows", "tokens")

    def __init__(self, rows: int, tokens: int, cached: int) -> None:
        self.rows, self.tokens, self.cached = rows, tokens, cached
        self.logits = tokens  # the positions of a row that the head was applied to
        # Each entry of these stands for an equal share of the rows, as a prompt does for its beams.
        self.padding: Sequence[int] = (0,)  # positions at the start
        self.live: Sequence[bool] = (True,)

    def see_output(self, output: Any) -> None:
        if shape := logits_shape(output):
            self.logits = shape[1] if len(shape) > 2 else 1

    def lengths(self) -> tuple[list[int], list[int], list[int]]:
        """Return the cached tokens, new tokens and logits of each live row, without padding."""
        rows = sum(_spread(self.live, self.rows)) if False in self.live else self.rows
        if not any(self.padding):
            return [self.cached] * rows, [self.tokens] * rows, [self.logits] * rows
        both = zip(_spread(self.padding, self.rows), _spread(self.live, self.rows), strict=True)
        padding = [each for each, live in both if live]
        cached = [max(self.cached - each, 0) for each in padding]
        tokens = [max(self.tokens - max(each - self.cached, 0), 0) for each in padding]
        return cached, tokens, [min(self.logits, each) for each in tokens]


def _spread(values: Sequence[_Value], rows: int) -> Sequence[_Value]:
    count = len(values)
    return values if count == rows else [values[row * count // rows] for row in range(rows)]


def first_named(kwargs: dict[str, Any], names: Sequence[str]) -> Any:
    for name in names:
        if (value := kwargs.get(name)) is not None:
            return value
    return None


def shape_of(value: Any) -> Sequence[int]:
    with DisableTorchFunction():
        return value.shape if isinstance(value, Tensor) and not value.is_nested else ()


def input_of(args: Any, kwargs: dict[str, Any]) -> Any:
    """Return the decoder's tokens, or their embeddings."""
    found = first_named(kwargs, INPUTS)
    return args[0] if found is None and args else found


def logits_shape(output: Any) -> Sequence[int]:
    if isinstance(output, dict):
        parts: Any = [dict.get(output, "logits")]
    else:
        parts = output[:2] if type(output) is tuple else [output]  # a loss may come first
    return next((shape for shape in map(shape_of, parts) if len(shape) > 1), ())


def cached_length(cache: Any) -> int | None:
    """Return None for a cache that keeps its length in a tensor, as a static one does."""
    if cache is None:
        return 0
    if type(cache) in (tuple, list):  # of each layer's keys and values
        return _length_of(cache[0][0]) if cache and type(cache[0]) in (tuple, list) else None
    fields = fields_of(cache)
    fields = fields_of(fields.get("self_attention_cache", cache))
    if "_seen_tokens" in fields:  # before a cache had layers
        return int(fields["_seen_tokens"]) if "max_cache_len" not in fields else None
    layers = fields.get("layers")
    if type(layers) is not list:
        return None
    for layer in map(fields_of, layers):
        length = layer.get("cumulative_length_int", layer.get("cumulative_length"))
        if type(length) is int:
            return length
        if "max_cache_len" in layer:
            return None if layer.get("is_initialized", True) else 0
        if "keys" in layer:
            return _length_of(layer["keys"])
    return None if layers else 0


def _length_of(keys: Any) -> int:
    shape = shape_of(keys)
    return shape[-2] if len(shape) > 2 else 0
