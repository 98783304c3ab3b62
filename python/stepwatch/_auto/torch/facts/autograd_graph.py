"""Whether the autograd graph reaches back to earlier steps, or theirs stay alive.

It looks only at steps 2, 4, 8 and so on, and keeps no node or tensor.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

from torch import Tensor
from torch._C import DisableTorchFunction

from stepwatch import _core
from stepwatch._auto import user_code
from stepwatch._auto.protocols import End
from stepwatch._auto.user_code import Line

_MOST_NODES = 100_000
_MOST_GROWTH = 8  # a graph that is larger from the start is followed to so many times its size
_MOST_ATTRIBUTES = 200_000
_MOST_ITEMS = 16  # of a list, a tuple or a dict
_OF_A_WEIGHT = 2**64 - 1  # the sequence number of a node that accumulates a gradient
_FEWEST_KEPT = 3  # marked graphs in a row
_UNDER_THE_LOSS = 3  # nodes. A loss that is kept may be scaled on its way to backward.


class _Mark:
    """It lives as long as the node in whose metadata it is."""


class AutogradGraph:
    def __init__(self, facts: _core.Facts) -> None:
        self.wants_inputs = False  # of the passes of this step
        self._facts = facts
        self._step = -1  # of the last backward pass that was seen
        self.next_step = 1  # that it wants to see: the one before its next look
        self._newest_before: int | None = None  # the last step's loss, by its sequence number
        # By a node's number: an attribute and its module's class, or else the line that passed it.
        self._holders: dict[int, tuple[str, Any]] = {}
        self._has_holder = False
        self._most_nodes: int | None = None
        self._is_too_large = False
        self._marks: list[tuple[int, weakref.ref[_Mark]]] = []

    def see_backward(self, step: int, loss: Tensor, retains: bool) -> End | None:
        """What it returns is to be called at the end of the pass."""
        if step == self._step or step < self.next_step:
            return None
        self._step = step
        with DisableTorchFunction():
            root = loss.grad_fn
        if root is None or root._sequence_nr() == _OF_A_WEIGHT:
            return None
        if step == self.next_step:
            # Without `retain_graph`, a second pass through a node is an error.
            self.wants_inputs = retains and not self._is_too_large
            self._newest_before = root._sequence_nr() if self.wants_inputs else None
            return None
        self.next_step = (1 << step.bit_length()) - 1
        newest_before, self._newest_before = self._newest_before, None
        end = None if newest_before is None else self._measure(step, root, newest_before)
        self.wants_inputs, self._holders = False, {}
        self._count_kept(step, root)
        return end

    def see_inputs(self, module: Any, args: Any, kwargs: Any) -> None:
        """Before a pass, while what the last step left is still where it was put."""
        if self._has_holder:
            return
        caller = user_code.own_line()
        with DisableTorchFunction():
            for number in _nodes_in([args, kwargs], 4):
                self._holders.setdefault(number, ("", caller))
            left = _MOST_ATTRIBUTES
            for part in module.modules():
                buffers = vars(part).get("_buffers")
                named = [*vars(part).items(), *(buffers.items() if type(buffers) is dict else ())]
                for name, value in named:
                    for number in (
                        () if name in ("_buffers", "_parameters") else _nodes_in(value, 2)
                    ):
                        self._holders[number] = (name, type(part))
                if (left := left - len(named)) < 0:
                    break

    def _measure(self, step: int, root: Any, newest_before: int) -> End:
        most = self._most_nodes or _MOST_NODES
        nodes, reached = _count_nodes(root, newest_before, most)
        self._is_too_large = nodes >= most
        self._most_nodes = self._most_nodes or max(_MOST_NODES, _MOST_GROWTH * nodes)
        old_nodes = len(reached)
        if old_nodes and not self._has_holder and step >= 4:
            self._name_holder(reached)
        began = self._facts.now()
        return lambda _: self._facts.graph_size(step, nodes, old_nodes, self._facts.now() - began)

    def _name_holder(self, reached: set[int]) -> None:
        holders = (holder for number, holder in self._holders.items() if number in reached)
        place: Any
        name, place = next(holders, ("", None))
        if name:
            place, name = user_code.setter_of_attribute(place, name), f"{place.__name__}.{name}"
        self._report_holder((name, place) if name or place else None)

    def _report_holder(self, known: tuple[str, Line | None] | None) -> None:
        caller = user_code.own_frame()
        known = known or (caller and user_code.keeper_of_result(caller))
        self._has_holder = bool(known)
        self._facts.graph_holder(*(known or ("", None)), user_code.line_of(caller))

    def _count_kept(self, step: int, root: Any) -> None:
        alive = [at for at, mark in self._marks if mark() is not None]
        are_kept = len(alive) >= _FEWEST_KEPT and alive[-1] == self._marks[-1][0]
        self._facts.kept_graphs(step - alive[0] if are_kept else 0)
        if are_kept and not self._has_holder:
            self._report_holder(None)
        for _ in range(_UNDER_THE_LOSS):
            below = [node for node in _inputs_of(root) if node._sequence_nr() != _OF_A_WEIGHT]
            newest = max(below, key=lambda node: node._sequence_nr(), default=None)
            # One that was made long before, as from a constant, is alive for good.
            if newest is None or root._sequence_nr() - newest._sequence_nr() != 1:
                break
            root = newest
        mark = root.metadata["stepwatch"] = _Mark()
        self._marks.append((step, weakref.ref(mark)))


def _inputs_of(node: Any) -> list[Any]:
    return [each for each, _place in node.next_functions if each is not None]


def _nodes_in(value: Any, depth: int) -> Iterator[int]:
    """The sequence numbers of those that its tensors hold."""
    kind = type(value)
    if issubclass(kind, Tensor):
        # Asking a view can rebuild its node, so its base is asked.
        node = (value if value._base is None else value._base).grad_fn
        if node is not None:
            yield node._sequence_nr()
    elif depth and kind in (tuple, list, dict):
        for item in list(value.values() if kind is dict else value)[-_MOST_ITEMS:]:
            yield from _nodes_in(item, depth - 1)


def _count_nodes(root: Any, newest_before: int, most: int) -> tuple[int, set[int]]:
    """With the sequence numbers of those that earlier steps made."""
    seen = {root._sequence_nr()}
    old: set[int] = set()
    pending = [root]
    while pending and len(seen) < most:
        for node in _inputs_of(pending.pop()):
            number = node._sequence_nr()
            if number != _OF_A_WEIGHT and number not in seen:
                seen.add(number)
                pending.append(node)
                if number <= newest_before:
                    old.add(number)
    return len(seen), old
