"""Reads masks, labels and positions from host memory, with no operator and no wait."""

from __future__ import annotations

import ctypes
import weakref
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch._C import DisableTorchFunction

_LARGEST_KEPT = 1 << 20  # elements
_MOST_KEPT_BYTES = 64 << 20  # a program may move its whole data set to the device


class HostValues:
    """The bytes of a 2-D tensor, least significant first."""

    def __init__(self, data: bytes, width: int, item_size: int, is_float: bool) -> None:
        self._data, self._width, self._item_size, self._is_float = data, width, item_size, is_float

    @property
    def size(self) -> int:
        return len(self._data)

    def nonzero_by_row(self) -> list[int]:
        zeros = self._zeros_by_row(self._item_size - 1 if self._is_float else 0)
        return [self._width - each for each in zeros]

    def nonnegative_by_row(self) -> list[int]:
        return self._zeros_by_row(self._item_size - 1)

    def document_lengths(self) -> list[int]:
        """Each document of a packed row counts its positions from 0."""
        size, lowest = self._item_size, self._data[:: self._item_size]
        starts = set(range(0, len(lowest) + 1, self._width))
        at = lowest.find(0)
        while at >= 0:
            if not any(self._data[at * size : (at + 1) * size]):
                starts.add(at)
            at = lowest.find(0, at + 1)
        return [end - start for start, end in pairwise(sorted(starts))]

    def continues(self, earlier: HostValues) -> bool:
        """Whether each row, but for its last value, is the end of the same row of `earlier`."""
        size, before = self._width * self._item_size, earlier._width * earlier._item_size
        kept = size - self._item_size
        return kept > 0 and all(
            earlier._data.endswith(self._data[at : at + kept], 0, (row + 1) * before)
            for row, at in enumerate(range(0, len(self._data), size))
        )

    def _zeros_by_row(self, byte: int) -> list[int]:
        plane, width = self._data[byte :: self._item_size], self._width
        return [plane.count(0, start, start + width) for start in range(0, len(plane), width)]


class _Moved:
    """What a tensor on a device held when it was copied there, and its version then.

    That is kept while the tensor lives, or until newer ones need the room.
    """

    def __init__(self) -> None:
        self.by_id: dict[int, tuple[weakref.ref[Any], int, HostValues]] = {}
        self._size = 0

    def add(self, tensor: Any, version: int, values: HostValues) -> None:
        key = id(tensor)
        self.forget(key)
        self.by_id[key] = weakref.ref(tensor, lambda _gone: self.forget(key)), version, values
        self._size += values.size
        if self._size > _MOST_KEPT_BYTES:
            for oldest in list(self.by_id):  # a copy, since another thread may add one
                if self._size > _MOST_KEPT_BYTES // 2:
                    self.forget(oldest)

    def forget(self, key: int) -> None:
        if known := self.by_id.pop(key, None):
            self._size -= known[2].size


_moved = _Moved()


def remember_source(moved: Any, source: Any) -> None:
    """Not of floats, or a loaded optimizer's state would stay in host memory too."""
    with DisableTorchFunction():
        may_be_mask = source.ndim == 2 and not source.is_floating_point() and source.is_cpu
        if not may_be_mask or source.numel() > _LARGEST_KEPT or source.shape != moved.shape:
            return
        if (values := _read(source)) is not None:
            _moved.add(moved, _version_of(moved), values)


def forget_sources() -> None:
    for key in list(_moved.by_id):
        _moved.forget(key)


def values_of(tensor: Any) -> HostValues | None:
    if tensor.is_cpu:
        return _read(tensor)
    known = _moved.by_id.get(id(tensor))
    return None if known is None or known[1] != _version_of(tensor) else known[2]


def _version_of(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def _read(tensor: Any) -> HostValues | None:
    is_plain = type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__
    if not is_plain or tensor.layout is not torch.strided or tensor.is_nested:
        return None
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor) or not tensor.numel():
        return None
    # `data_ptr` would make a lazy clone copy itself, as if it were written to.
    address = getattr(tensor, "const_data_ptr", tensor.data_ptr)()
    if not address:
        return None
    (rows, width), (down, across), size = tensor.shape, tensor.stride(), tensor.element_size()
    if tensor.is_contiguous():
        data = ctypes.string_at(address, rows * width * size)
    else:
        span = ((width - 1) * across + 1) * size
        lines = (ctypes.string_at(address + row * down * size, span) for row in range(rows))
        items = (memoryview(line).cast(_FORMATS[size])[:: across or 1] for line in lines)  # type: ignore[call-overload]
        data = b"".join(each.tobytes() * (1 if across else width) for each in items)
    return HostValues(data, width, size, tensor.is_floating_point())


_FORMATS = {1: "B", 2: "H", 4: "I", 8: "Q"}
