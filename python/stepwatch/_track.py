"""Has steps follow the device that computes an output of JAX."""

from __future__ import annotations

import sys

from stepwatch import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def track(recorder: _core.Recorder, /, output: Any) -> None:
    """Time steps by when their outputs are ready, and not by when the host had queued them.

    `output` is a JAX array or a pytree of them. Hand it over in each step, before `step()` and
    before reading it. This never waits.
    """
    if not recorder.enabled():
        return
    if "jax" in sys.modules:
        from stepwatch._jax._outputs import follow

        if follow(recorder, output):
            return
    raise TypeError(
        f"{type(output).__name__} holds no JAX array. For torch and other devices, give the "
        "section that launches the work a `device`"
    )
