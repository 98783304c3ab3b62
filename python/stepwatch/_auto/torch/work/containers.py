"""Looks inside the containers that a program passes to its models."""

from __future__ import annotations

from itertools import islice
from typing import Any

from torch.nn import Module

_MAX_ITEMS = 256
_PLAIN = (int, float, str, bytes, Module, type)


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
