"""Reports how the program is set up, for the diagnosis to judge. See docs/reference/findings.md."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch._C._dynamo.eval_frame import set_eval_frame

from stepwatch._auto.session import Session


def note(session: Session, action: Callable[..., Any], *arguments: Any) -> Any:
    """Between a compiled function's graphs, the compiler would be handed all that `action` calls.

    An error costs the facts, and not the times.
    """
    callback = set_eval_frame(None)
    try:
        return session.noting.attempt(action, *arguments)
    finally:
        set_eval_frame(callback)
