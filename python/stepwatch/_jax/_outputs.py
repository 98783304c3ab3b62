"""What `track` does with JAX arrays."""

from __future__ import annotations

import os
import threading
import weakref
from typing import Any

import jax

from stepwatch import _core
from stepwatch._jax._events import JaxEvents
from stepwatch._streams import resolve

_threads: weakref.WeakKeyDictionary[_core.Recorder, threading.local] = weakref.WeakKeyDictionary()


def follow(recorder: _core.Recorder, output: Any) -> bool:
    """False if `output` holds no JAX array."""
    leaves = [leaf for leaf in jax.tree_util.tree_leaves(output) if isinstance(leaf, jax.Array)]
    # Neither a tracer nor a random key can say whether it is ready.
    arrays = [leaf for leaf in leaves if hasattr(type(leaf), "is_ready")]
    if not arrays:
        return bool(leaves)
    # Each thread has steps of its own, and a forked child must not touch its parent's arrays.
    own = _threads.get(recorder) or _threads.setdefault(recorder, threading.local())
    if getattr(own, "process", None) != os.getpid():
        own.process, own.events = os.getpid(), JaxEvents()
        _suggest_devices(recorder, arrays)
    events = own.events
    # While each output is ready at once the host's times are true, and the device's unknown.
    if events.has_run_behind:
        # The work is taken to be queued now. This event shows whether the device was idle before.
        recorder._track_stream(resolve(events))
    events.hand_over(arrays)
    if events.has_run_behind:
        recorder._track_stream(resolve(events))
    return True


def _suggest_devices(recorder: _core.Recorder, arrays: list[Any]) -> None:
    """For the peak. JAX's CPU devices all share the one CPU."""
    devices = {device for array in arrays for device in array.sharding.addressable_devices}
    if names := [device.device_kind for device in devices if device.platform != "cpu"]:
        recorder._suggest({"device": names[0], "devices": len(names)})
