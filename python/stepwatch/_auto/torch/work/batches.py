"""Finds the rows and the sequences of tokens in a call's inputs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from stepwatch._auto.torch.work.containers import fields_of, parts_of
from stepwatch._auto.torch.work.host_values import values_of
from stepwatch._core import Batch

_SEARCH_DEPTH = 4
_SEARCH_WIDTH = 8
_MAX_FIELDS = 4  # a longer list of like things is taken for one of samples
# Arguments after the first that hold another sequence, and not something about the first.
_MORE_TOKENS = re.compile(
    r"(?!.*(mask|position|pos_ids|type|segment|label|target|len))"
    r"(tgt|trg|dec|doc|passage|positive|negative|rejected|.*(ids|tokens)(_?[b2])?$)"
)


def first_tensor(value: Any, depth: int = _SEARCH_DEPTH) -> Any:
    if isinstance(value, Tensor):
        return value if value.ndim > 0 else None
    for item in parts_of(value)[:_SEARCH_WIDTH] if depth else ():
        if (found := first_tensor(item, depth - 1)) is not None:
            return found
    return None


def rows_of(batch: Any) -> int | None:
    """Of a loader's batch, which is most often a list of fields. None if it is not clear."""
    is_list = type(batch) in (list, tuple) and len(batch) > 0
    first = batch[0] if is_list else batch
    if type(first) is not Tensor:
        if isinstance(first, list | tuple) and not _is_list_of_samples(first):
            return None  # a list of samples, or of views of them
        if is_list and len(batch) > _MAX_FIELDS and not isinstance(first, list | tuple):
            return len(batch) if type(batch[-1]) is type(first) else None
    elif is_list and (len(batch) > 2 or first.ndim == 3) and _is_list_of_samples(batch):
        return len(batch) if len(batch) > _MAX_FIELDS else None
    return _rows(first, _SEARCH_DEPTH).rows


def _rows(value: Any, depth: int) -> Batch:
    if isinstance(value, Tensor):
        if value.is_nested:
            return Batch()
        shape = value.shape
        return Batch(shape[0], shape) if shape else Batch()
    if isinstance(value, PackedSequence):  # which has an order unless it was sorted already
        order = value.sorted_indices
        return Batch(None if order is None else order.shape[0])
    if isinstance(value, list | tuple) and _is_list_of_samples(value):
        return Batch(len(value))
    for item in parts_of(value)[:_SEARCH_WIDTH] if depth else ():
        if (found := _rows(item, depth - 1)).rows is not None:
            return found
    return Batch()


def _is_list_of_samples(items: Any) -> bool:
    """Images with their channels first, or sequences of various lengths. Not views of a batch."""
    shapes = []
    for item in parts_of(items):
        if not isinstance(item, Tensor) or item.is_nested or item.dtype != items[0].dtype:
            return False
        shapes.append(item.shape)
    if not shapes or not shapes[0] or any(len(each) != len(shapes[0]) for each in shapes):
        return False
    if any(each[0] != shapes[0][0] for each in shapes):
        return all(each[1:] == shapes[0][1:] for each in shapes) and len(shapes) > 2
    return len(shapes[0]) == 3 and shapes[0][0] in (1, 3)


def named_inputs(
    names: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Mapping[str, Any]:
    if args and isinstance(args[0], Mapping):
        return {**fields_of(args[0]), **kwargs}
    named = {names[at] if at < len(names) else f"{at}": value for at, value in enumerate(args)}
    return {**named, **kwargs} if args else kwargs


def describe(
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    names: Sequence[str] | None,
    has_decoder: bool = False,
) -> Batch:
    """`names` are the forward's parameters, for a model that may take tokens."""
    if names is not None:
        inputs = named_inputs(names, args, kwargs)
        found = list(_named_tokens(inputs, has_decoder, _SEARCH_DEPTH)) or _bare_tokens(inputs)
        if found:
            return _of_tokens(found)
    if args and type(args[0]) is Tensor and (batch := _rows(args[0], 0)).rows is not None:
        return batch
    return _rows(dict(enumerate((*args, *kwargs.values()))), _SEARCH_DEPTH)


Tokens = tuple[Any, list[int] | None]  # ids or their embeddings, and the sequences' lengths


def _of_tokens(found: list[Tokens]) -> Batch:
    shape = found[0][0].shape[:2]
    batch = Batch(shape[0], shape)
    batch.ids = [id(ids) for ids, _lengths in found]
    batch.positions = sum(ids.shape[0] * ids.shape[1] for ids, _lengths in found)
    all_lengths: list[int] = []
    for ids, lengths in found:
        all_lengths += [ids.shape[1]] * ids.shape[0] if lengths is None else lengths
    batch.lengths = all_lengths
    if all(lengths is not None for _ids, lengths in found):
        batch.tokens = sum(all_lengths)
    return batch


def _named_tokens(value: Any, has_decoder: bool, depth: int) -> Iterator[Tokens]:
    """Under transformers' names, perhaps in several dicts or with a prefix for each column."""
    fields = fields_of(value)
    names = [
        name
        for name in fields
        if type(name) is str and name.endswith(("input_ids", "inputs_embeds"))
    ]
    prefixes = {
        name.rpartition("input")[0]: fields[name] for name in names if _is_matrix(fields[name])
    }
    for prefix, ids in prefixes.items():
        if "" not in prefixes or prefix in ("", "decoder_"):
            yield ids, _lengths(ids, fields, prefix)
    labels = dict.get(fields, "labels")
    if has_decoder and "decoder_" not in prefixes and _are_ids(labels):
        if not prefixes:
            yield from _bare_tokens({**fields, "labels": None})
        yield labels, _lengths(labels, fields, "decoder_")
    elif not prefixes and depth:
        for item in parts_of(value)[: 4 * _SEARCH_WIDTH]:
            if not isinstance(item, Tensor):
                yield from _named_tokens(item, has_decoder, depth - 1)


def _bare_tokens(inputs: Mapping[str, Any]) -> list[Tokens]:
    first = first_tensor(inputs)
    if not _are_ids(first):
        return []
    found = [(first, _lengths(first, inputs, ""))]
    for name, ids in inputs.items():
        if ids is not first and _are_ids(ids) and _MORE_TOKENS.match(str(name)):
            found.append((ids, _lengths(ids, {}, "")))
    return found


def _lengths(ids: Any, fields: Mapping[str, Any], prefix: str) -> list[int] | None:
    shape = ids.shape[:2]

    def beside(name: str) -> Any:
        value: Any = fields.get(name)
        return value if _is_matrix(value) and value.shape == shape else None

    if (mask := beside(prefix + "attention_mask")) is not None:
        values = values_of(mask)
        return None if values is None else values.nonzero_by_row()
    if prefix == "decoder_" and (labels := beside("labels")) is not None:
        values = values_of(labels)
        return None if values is None else values.nonnegative_by_row()
    if (places := beside(prefix + "position_ids")) is not None and (values := values_of(places)):
        return values.document_lengths()
    return [shape[1]] * shape[0]


def _is_matrix(value: Any) -> bool:
    return isinstance(value, Tensor) and not value.is_nested and value.ndim >= 2


def _are_ids(value: Any) -> bool:
    return _is_matrix(value) and value.ndim == 2 and not value.is_floating_point()
