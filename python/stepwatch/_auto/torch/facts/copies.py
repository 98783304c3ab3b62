"""Whether copies to a device are from pinned memory."""

from __future__ import annotations

import itertools

from torch import Tensor, strided
from torch._C import DisableTorchFunction, _len_torch_dispatch_stack

from stepwatch import _core
from stepwatch._auto.user_code import own_line

_PERIOD = 13  # a prime, so that it meets each of a step's copies in turn
_copies = itertools.count()


def is_next_sampled() -> bool:
    return next(_copies) % _PERIOD == 0


def report(facts: _core.Facts, source: Tensor, moved: Tensor) -> None:
    """After the copy, so that the question starts no driver."""
    with DisableTorchFunction():
        # A dispatch mode of the program's would see the question.
        if not (moved.is_meta or source.layout != strided or _len_torch_dispatch_stack()):
            facts.copy(source.nbytes, source.is_pinned(), own_line())
