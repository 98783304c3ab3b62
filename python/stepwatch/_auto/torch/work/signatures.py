"""What the cost of a call can depend on: how its inputs are laid out, and their shapes."""

from __future__ import annotations

from itertools import combinations, islice
from math import prod
from typing import Any, TypeAlias

from torch import Size, Tensor
from torch.nn import Module

# A tensor's shape, or a tuple of the shapes in a list of like items.
Shapes: TypeAlias = tuple[Any, ...]

_DEPTH = 5
_MAX_ITEMS = 256
_MIN_LIKE_ITEMS = 3
_MAX_FITTED = 5  # inputs
_PLAIN = (int, float, str, bytes, Module, type)


def signature(args: Any, kwargs: Any) -> tuple[tuple[Any, ...], Shapes]:
    """Return the layout and the shapes. Numbers are left out: most are a step's or an epoch's."""
    layout: list[Any] = list(kwargs)
    shapes: list[Any] = []
    for value in (*args, *kwargs.values()) if kwargs else args:
        _walk(value, layout, shapes, _DEPTH)
    return tuple(layout), tuple(shapes)


def _walk(value: Any, layout: list[Any], shapes: list[Any], depth: int) -> None:
    if isinstance(value, Tensor):
        layout.append(value.requires_grad)
        shapes.append(Size() if value.is_nested else value.shape)
    elif value is None or value is True or value is False:
        layout.append(str(value))
    elif depth == 0 or isinstance(value, _PLAIN):
        return
    elif isinstance(value, list | tuple) and len(value) >= _MIN_LIKE_ITEMS:
        inner: list[Any] = []
        for number, item in enumerate(parts_of(value)):
            _walk(item, [] if number else layout, inner, depth - 1)
        layout.append("...")
        shapes.append(tuple(each for each in inner if type(each) is Size) or Size([len(value)]))
    else:
        for item in parts_of(value):
            _walk(item, layout, shapes, depth - 1)


def parts_of(value: Any) -> list[Any]:
    """Of a container, or the attributes of another object. None of its own methods runs."""
    if isinstance(value, list):
        return list.__getitem__(value, slice(_MAX_ITEMS))
    if isinstance(value, tuple):
        return list(islice(tuple.__iter__(value), _MAX_ITEMS))
    return list(islice(dict.values(fields_of(value)), _MAX_ITEMS))


def fields_of(value: Any) -> dict[Any, Any]:
    if isinstance(value, dict):
        return value
    if isinstance(value, _PLAIN) or not type(value).__dictoffset__:
        return {}
    fields: dict[Any, Any] = object.__getattribute__(value, "__dict__")
    inner = fields.get("data")  # of a UserDict, such as transformers' BatchEncoding
    return inner if isinstance(inner, dict) else fields


def features(shapes: Shapes) -> list[float]:
    """Terms of which a call's FLOPs are likely to be a weighted sum. The layout fixes how many."""
    terms: list[float] = [1]
    sizes: list[tuple[int, int]] = []  # rows, and the elements of one
    for shape in shapes[:_MAX_FITTED]:
        if type(shape) is Size:
            rows, row = (shape[0], prod(shape[1:])) if shape else (0, 0)
            # Attention is quadratic in a sequence's length, which may be the first axis.
            terms += rows, rows * row, rows * row * row, rows * rows * row
            sizes.append((rows, row))
        else:
            alike = [each for each in shape if len(each) == len(shape[0])]
            padded = len(alike) * prod(map(max, zip(*alike, strict=True)))
            squares = sum(prod(each) * prod(each[1:]) for each in shape)
            terms += len(shape), sum(map(prod, shape)), squares, padded
            sizes.append((0, 0))
    # And one sequence may attend to another.
    terms += (rows * row * other for (rows, row), (_, other) in combinations(sizes, 2))
    return terms
