"""Benchmarks of Python callables, on the host or a device."""

from __future__ import annotations

from stepwatch import _core, _memory
from stepwatch._peaks import find_peak

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Literal, TypeVar

    Result = TypeVar("Result")

# inspect's CO_GENERATOR, CO_COROUTINE and CO_ASYNC_GENERATOR.
_RUNS_LATER = 0x20 | 0x80 | 0x200


def bench(
    fn: Callable[[], object],
    *,
    label: str | None = None,
    device: Any = None,
    cache: Literal["warm", "cold"] = "warm",
    budget_s: float = 1.0,
    warmup_s: float = 0.025,
    precision: float = 0.01,
    min_samples: int = 6,
    batch: int | None = None,
    peak_memory: bool = True,
    flops: float | None = None,
    bytes: float | None = None,
    dtype: Any = None,
) -> _core.BenchStats:
    """Time one call of `fn`, on the device or stream where it queues its work.

    After the warm-up, samples are taken until the median is known within `precision`, or until
    `budget_s` is spent and there are `min_samples`. A sample is the mean of `batch` calls; by
    default, enough to time well. `peak_memory` resets the device's peak. `findings` in the result
    holds any reasons not to trust it. With a call's `flops` or `bytes`, it also has their rates,
    against the device's peak for `dtype`.
    """
    given = dict(locals())
    _require_plain_callable("fn", fn)
    given["label"] = _name_of(fn) if label is None else label

    def reset_peak() -> bool:
        try:
            _memory.reset_peak_memory(device)
        except _core.Error:
            return False
        return True

    def measure(stream: _core.Stream) -> _core.BenchStats:
        peak = None if flops is None and bytes is None else _peak_of(stream, device, dtype)
        return _core.bench(fn, stream, given, peak, reset_peak, lambda: _memory.peak_memory(device))

    return _on_stream_of(device, measure)


def compare(
    baseline_fn: Callable[[], object],
    candidate_fn: Callable[[], object],
    *,
    labels: tuple[str, str] | None = None,
    device: Any = None,
    cache: Literal["warm", "cold"] = "warm",
    budget_s: float = 1.0,
    warmup_s: float = 0.025,
    precision: float = 0.02,
    min_samples: int = 6,
    batch: int | None = None,
    tolerance: float = 0.02,
    seed: int | None = None,
) -> _core.Comparison:
    """Time the two in pairs, each pair in random order, and judge the candidate.

    The ratio is the candidate's time over the baseline's. The verdict is "slower" or "faster" when
    its whole interval is beyond `tolerance`, "same" when it is all within, and otherwise
    "inconclusive". `seed` fixes the order. The other options are those of `bench`.
    """
    given = dict(locals())
    _require_plain_callable("baseline_fn", baseline_fn)
    _require_plain_callable("candidate_fn", candidate_fn)
    names = _name_of(baseline_fn), _name_of(candidate_fn)
    if names[0] == names[1] or not all(name.isidentifier() for name in names):
        names = "baseline", "candidate"

    def measure(stream: _core.Stream) -> _core.Comparison:
        return _core.compare(baseline_fn, candidate_fn, stream, given, labels or names)

    return _on_stream_of(device, measure)


def _name_of(fn: object) -> str:
    return str(getattr(fn, "__name__", type(fn).__name__))


def _peak_of(stream: _core.Stream, device: Any, dtype: Any) -> _core.Peak:
    from stepwatch._streams import is_device, resolve

    if stream is resolve("cpu"):
        return find_peak("cpu", dtype)
    return find_peak(device if is_device(device) else None, dtype)


def _on_stream_of(device: Any, measure: Callable[[_core.Stream], Result]) -> Result:
    from stepwatch._streams import resolve

    stream = resolve(device)
    result = measure(stream)
    # If the function was the first to use the GPU, the host clock has timed only its launches.
    if device is None and stream is resolve("cpu") and (started := resolve(None)) is not stream:
        return measure(started)
    return result


def _require_plain_callable(name: str, fn: object) -> None:
    if not callable(fn):
        raise TypeError(f"{name} must be callable, not {type(fn).__name__}: pass `lambda: f(x)`")
    if getattr(getattr(fn, "__code__", None), "co_flags", 0) & _RUNS_LATER:
        raise TypeError(
            f"calling {name} only makes a generator or a coroutine: pass a function that runs it"
        )
