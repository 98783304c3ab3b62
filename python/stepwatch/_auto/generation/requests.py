"""The requests of one call of `generate` or of a pipeline: one for each sequence."""

from __future__ import annotations

from collections.abc import Sequence

from stepwatch import _core
from stepwatch._auto.session import Session
from stepwatch._auto.user_code import own_line


class Requests:
    """They all arrive as the call begins, though it shows only later how many there are."""

    def __init__(self, session: Session) -> None:
        self._recorder = session.recorder
        self._facts = session.facts
        self._now = session.facts.now
        self._began = self._now()
        self._requests: list[_core.Request] = []
        self._last_tokens: list[float] = []  # the time of each one's
        self._has_prompts = False
        self._held: list[tuple[float, int]] = []  # the time and tokens of each step of a search
        self._held_rows = 0

    def open(self, count: int) -> None:
        while len(self._requests) < count:
            waited_s = max(self._now() - self._began, 0)
            request = _core.Request(waited_s=waited_s, recorder=self._recorder, automatic=True)
            self._requests.append(request)
            self._last_tokens.append(self._began)

    def set_prompts(self, lengths: Sequence[int]) -> None:
        """Only the first count, as later ones are of the segments of a long recording."""
        if not self._has_prompts:
            self._has_prompts = True
            for request, length in zip(self._requests, lengths, strict=False):
                request.set_prompt_tokens(length)

    def count_prefill(self, tokens: int, padding: int) -> None:
        self._facts.prompts(tokens, padding, own_line() if padding else None)

    def give(self, tokens: int, live: Sequence[bool]) -> None:
        self.open(len(live))
        now = self._now()
        for row, is_live in enumerate(live):
            if is_live:
                self._requests[row].chunk(tokens)
                self._last_tokens[row] = now

    def hold(self, tokens: int, rows: int) -> None:
        """Only the end of a beam search shows which of its steps gave each sequence a token."""
        now = self._now()
        self._held.append((now, tokens))
        self._held_rows = rows
        self._last_tokens[:rows] = [now] * rows

    def release(self, counts: Sequence[int] = ()) -> None:
        """Give each row its count of the held tokens, or else all, as of when they were chosen."""
        held, self._held = self._held, []
        for row, request in enumerate(self._requests[: self._held_rows]):
            for chosen_at, tokens in held[: max(counts[row], 0)] if row < len(counts) else held:
                request.chunk(tokens, ago_s=max(self._now() - chosen_at, 0))

    def close(self, *, has_failed: bool) -> None:
        """The last to end do so now, and the others did at their last token. That is known only
        now, since a call may go on with a row that seemed to have ended."""
        now, last = self._now(), max(self._last_tokens, default=0)
        for request, ended in zip(self._requests, self._last_tokens, strict=True):
            if ended < last:
                request.finish(ago_s=max(now - ended, 0))
            elif has_failed:
                request.cancel()
            else:
                request.finish()
