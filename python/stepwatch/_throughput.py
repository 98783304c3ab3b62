"""Tokens a second and MFU for a loop with no recorder."""

from __future__ import annotations

from stepwatch import _core


class Tick(dict[str, "float | None"]):
    """One step's figures, as attributes and as a dict for a logger. What is not known is None."""

    dt_s: float
    dt_avg_s: float
    tokens_per_s: float | None
    tokens_per_s_avg: float | None
    tflops: float | None
    tflops_avg: float | None
    mfu: float | None
    mfu_avg: float | None

    def __init__(self, figures: dict[str, float | None]) -> None:
        super().__init__(figures)
        vars(self).update(figures)


class _Pause:
    def __init__(self, meter: Throughput) -> None:
        self._meter = meter

    def __enter__(self) -> None:
        self._meter.pause()

    def __exit__(self, *error: object) -> None:
        self._meter.resume()


class Throughput(_core.Throughput):
    """Call `tick` once before the loop and then after each step.

    The average covers the last `window` steps, and leaves out the first `warmup`. `peak_flops` is
    in FLOP/s, of all the devices that do `flops_per_step`.
    """

    def tick(self, tokens: float | None = None, flops: float | None = None) -> Tick | None:
        """End a step. The first call only starts the clock. Tokens alone scale the usual FLOPs."""
        figures = self._tick(tokens, flops)
        return None if figures is None else Tick(figures)

    def paused(self) -> _Pause:
        """Leave a `with` block, such as an evaluation or a checkpoint, out of the step."""
        return _Pause(self)
