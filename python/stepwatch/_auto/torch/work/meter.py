"""Gives the FLOPs of a loop's calls: from memory where it can, and else by watching them."""

from __future__ import annotations

import time

from stepwatch._auto.torch.work.count_cache import CallSequence, CountCache
from stepwatch._auto.torch.work.operators import NOTHING, Count, OperatorWatch
from stepwatch._auto.torch.work.signatures import Shapes

_FIRST_UPDATES = 3  # are all watched, which shows whether shapes alone decide the cost
_CHECK_EVERY = 200  # updates
_ENOUGH_READINGS = 256  # in one update, as in a long rollout: the rest is watched only if it is new
_FREE_WATCHES, _UPDATES_A_WATCH = 64, 20  # the budget
_MIN_RECHECK, _MAX_RECHECK = 4, 256  # updates that are watched after a count has changed
# What a watch adds to each of torch's operators, and to each reading of the count.
_CALL_S, _READING_S = 0.6e-6, 100e-6
_NEGLIGIBLE = 0.02  # of an update's time


class FlopsMeter:
    def __init__(self) -> None:
        self.watch = OperatorWatch()
        self.every_thread = False
        self.total: Count | None = NOTHING  # of the open sequence, up to its last `update_total`
        self.last_key = 0  # of the sequence before the open one
        self._cache = CountCache()
        self._sequence = CallSequence()
        self._updates = self._watches = self._readings = 0
        self._watch_until = _FIRST_UPDATES
        self._recheck_updates = _MIN_RECHECK
        self._must_watch = True
        self._is_cheap = False
        # A pass has raised, so the sequence is not to be learnt.
        self._has_failed_call = False
        self._before: Count | None = NOTHING  # the total before the last call
        self._update_began = 0.0

    def begin_call(self, kind: object, shapes: Shapes, detail: int = 0) -> None:
        """A watch can begin at any call, because the count up to each is remembered."""
        if self.watch.is_on:
            self.update_total()
        sequence = self._sequence
        sequence.extend(kind, shapes, detail)
        self._before = self.total
        has_seen_enough = self._readings > _ENOUGH_READINGS
        if self.total is None or (
            self.watch.is_on and (self._has_failed_call or not has_seen_enough)
        ):
            return
        known = self._cache.known(sequence)
        if self.watch.is_on:
            if known is None:
                return
            self.watch.stop()
        elif known is None or (self._must_watch and not has_seen_enough):
            if self._may_watch() and self.watch.start(self.every_thread):
                self._update_began = self._update_began or time.monotonic()
                return
            if known is None or self._updates < self._watch_until:
                known = self._cache.estimate(sequence)
        self.total = known

    def cancel_call(self) -> None:
        """The last call raised. The rest of the sequence is watched, since it is like no other."""
        self.watch.take()
        self.total, self._has_failed_call = self._before, True
        if not (self.watch.is_on or self.watch.start(self.every_thread)):
            self.total = None

    def update_total(self) -> None:
        """Bring the total up to now."""
        if not self.watch.is_on or self.total is None:
            return
        self._readings += 1
        self.total = count = self.total.plus(self.watch.take())
        if self._has_failed_call:
            return
        if not count.compiled and (earlier := self._cache.estimate(self._sequence)):  # noqa: SIM102
            if earlier.compiled and count.model < earlier.model - earlier.compiled / 2:
                self.total = earlier  # a CUDA graph was replayed, which runs no operator
                return
        if self._cache.contradicts(self._sequence, count):
            self._recheck_counts()
        self._cache.learn(self._sequence, count)

    def pause(self) -> None:
        """What follows belongs to no call."""
        if self.watch.is_on:
            self.update_total()
            self.watch.stop()

    def start_over(self) -> None:
        if self.watch.is_on:
            self.watch.stop()
        self.last_key, self._sequence = self._sequence.key, CallSequence()
        self.total, self._has_failed_call = NOTHING, False

    def end_update(self) -> bool:
        """Return whether a watch has slowed this update noticeably."""
        self._updates += 1
        self._must_watch = self._updates < self._watch_until or self._updates % _CHECK_EVERY == 0
        if not self._readings:
            return False
        cost_s = self.watch.calls * _CALL_S + self._readings * _READING_S
        self._is_cheap = cost_s < _NEGLIGIBLE * (time.monotonic() - self._update_began)
        self._watches += not self._is_cheap
        self._update_began = self.watch.calls = self._readings = 0
        return not self._is_cheap

    def _may_watch(self) -> bool:
        return self._is_cheap or self._watches < _FREE_WATCHES + self._updates // _UPDATES_A_WATCH

    def _recheck_counts(self) -> None:
        """Either the model has changed, or its cost depends on its data."""
        if self._updates >= self._watch_until:
            self._cache, self._recheck_updates = CountCache(), _MIN_RECHECK
        if self._watch_until != self._updates + self._recheck_updates:
            self._recheck_updates = min(2 * self._recheck_updates, _MAX_RECHECK)
            self._watch_until = self._updates + self._recheck_updates
        self._must_watch = True
