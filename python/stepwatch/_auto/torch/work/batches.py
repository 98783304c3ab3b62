"""Counts a batch's samples and tokens from shapes and host memory, and waits for no device."""

from __future__ import annotations

import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

_LARGEST_KEPT = 1 << 22  # elements
_SEARCH_DEPTH = 3

# The host tensor that a mask or ids on a device were copied from, while the copy lives.
_sources: dict[int, tuple[weakref.ref[Any], Any]] = {}


@dataclass(slots=True)
class Batch:
    rows: int | None = None
    size: int = 0  # the elements of its first input
    positions: int | None = None  # with padding; None unless it is of tokens
    lengths: Sequence[int] | None = None  # None when the mask is only on a device
    tokens: int | None = None  # their sum


def remember_source(moved: Any, source: Any) -> None:
    """Not of floats, or a loaded optimizer's state would stay in host memory too."""
    may_be_mask = source.ndim == 2 and not source.is_floating_point()
    if may_be_mask and source.is_cpu and source.numel() <= _LARGEST_KEPT:
        key = id(moved)
        _sources[key] = weakref.ref(moved, lambda _gone: _sources.pop(key, None)), source


def on_host(tensor: Any) -> Any:
    if tensor.is_cpu:
        return tensor
    known = _sources.get(id(tensor))
    return None if known is None else known[1]


def first_tensor(value: Any, depth: int = _SEARCH_DEPTH) -> Any:
    if isinstance(value, Tensor):
        return value if value.ndim > 0 else None
    if depth == 0:
        return None
    if not isinstance(value, (tuple, list)):
        if not isinstance(value, Mapping):
            return None
        value = list(value.values())
    for item in value[:8]:
        if (found := first_tensor(item, depth - 1)) is not None:
            return found
    return None


def rows_of(batch: Any) -> int | None:
    tensor = batch[0] if type(batch) in (list, tuple) and batch else batch
    if type(tensor) is not Tensor or not tensor.ndim:
        if tensor is not batch and isinstance(tensor, (list, tuple)):
            return None  # a list of samples, or of views of them
        tensor = first_tensor(batch)
    return None if tensor is None or tensor.is_nested else tensor.shape[0]


def named_inputs(
    names: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Mapping[str, Any]:
    if args and isinstance(args[0], Mapping):
        return {**args[0], **kwargs}
    return {**dict(zip(names, args, strict=False)), **kwargs} if args else kwargs


def describe(args: Sequence[Any], kwargs: Mapping[str, Any], names: Sequence[str] | None) -> Batch:
    """`names` are the forward's parameters, for a model that may take tokens."""
    if names is not None:
        inputs = named_inputs(names, args, kwargs)
        ids = inputs.get("input_ids")
        if ids is None:
            ids = inputs.get("inputs_embeds")
        if isinstance(ids, Tensor) and ids.ndim >= 2:
            return _of_tokens(ids, inputs)
        ids = first_tensor(args or kwargs)
        if ids is not None and ids.ndim == 2 and not ids.is_floating_point():
            return _of_tokens(ids, inputs)
    first: Any = args[0] if args else None
    if type(first) is not Tensor or not first.ndim:
        first = first_tensor(args or kwargs)
    if first is None or first.is_nested:
        return Batch()
    return Batch(first.shape[0], first.numel())


def _of_tokens(ids: Any, inputs: Mapping[str, Any]) -> Batch:
    rows, width = ids.shape[:2]
    mask, places = inputs.get("attention_mask"), inputs.get("position_ids")
    lengths: list[int] | None = [width] * rows
    if _has_shape(mask, rows, width):
        mask = on_host(mask)
        lengths = None if mask is None else mask.count_nonzero(1).tolist()
    elif _has_shape(places, rows, width) and (places := on_host(places)) is not None:
        lengths = _packed_lengths(places)
    return Batch(
        rows, rows * width, rows * width, lengths, None if lengths is None else sum(lengths)
    )


def _has_shape(value: Any, rows: int, width: int) -> bool:
    return isinstance(value, Tensor) and value.shape == (rows, width)


def _packed_lengths(places: Any) -> list[int]:
    """Each document of a packed row counts its positions from 0."""
    begins = places == 0
    begins[:, 0] = True
    starts = begins.flatten().nonzero().flatten().tolist()
    return [end - start for start, end in zip(starts, [*starts[1:], places.numel()], strict=True)]
