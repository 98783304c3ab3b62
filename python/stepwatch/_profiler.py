"""Time by operation and layer, with checks on the measurement."""

from __future__ import annotations

from stepwatch import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Literal, ParamSpec, TypeVar

    from stepwatch.integrations._torch_modules import ModuleProfiler

    Check = Callable[[_core.Profile], str | None]
    P = ParamSpec("P")
    T = TypeVar("T")


class Profiler(_core.Profiler):
    """Times operations by name and layer. They are sections of `recorder`, or of the process.

    One pass in `sample_every` is broken down. Each kind of violation is printed once to standard
    error, unless `print_violations` is false.
    """

    def __init__(
        self,
        enabled: bool = True,
        *,
        recorder: _core.Recorder | None = None,
        sample_every: int = 1,
        thresholds: _core.Thresholds | None = None,
        call_cost_s: float | None = None,
        print_violations: bool = True,
    ) -> None:
        super().__init__(
            bool(enabled), recorder, sample_every, thresholds, call_cost_s, bool(print_violations)
        )
        self._checks: list[Check] = []  # the core only borrows them

    def section(
        self, op: str, *, layer: int | None = None, device: Any = None
    ) -> _core.OpenOperation:
        """Begin an operation that ends with a `with` block, on `device` too if one is given."""
        return self._begin(op, layer, self._stream(device))

    def measure(self, op: str, fn: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Return `fn(*args, **kwargs)`, timed as the operation `op`."""
        with self._begin(op, None, None):
            return fn(*args, **kwargs)

    def forward_pass(
        self,
        kind: Literal["prefill", "decode", "forward"],
        *,
        tokens: float | None = None,
        flops: float | None = None,
        bytes: float | None = None,
        device: Any = None,
    ) -> _core.ProfiledPass:
        """Begin a pass that ends with a `with` block. Time its operations if it is `sampled`."""
        return self._begin_pass(kind, self._stream(device), tokens, flops, bytes)

    def add_check(
        self, kind: str, check: Check, severity: Literal["info", "warning", "error"] = "warning"
    ) -> None:
        """Have each report call `check(profile)`, which returns a violation's message or None."""
        if not callable(check):
            raise TypeError(f"a check must be callable, not {type(check).__name__}")
        self._checks.append(check)
        self._add_check(kind, check, severity)

    def __deepcopy__(self, memo: object) -> Profiler:
        """A copy of a model records where the model does."""
        return self

    def _stream(self, device: Any) -> _core.Stream | None:
        if device is None or not self.enabled():
            return None
        from stepwatch._streams import resolve

        return resolve(device)


def profile_module(
    module: Any, *, sample_every: int = 20, device: Any = None, **options: Any
) -> ModuleProfiler:
    """Profile a `torch.nn.Module`'s forward passes by submodule and layer, until `remove()`.

    Each submodule is timed on the device of its parameters, or on `device`. Other options are those
    of `Profiler`.
    """
    from stepwatch.integrations._torch_modules import ModuleProfiler

    return ModuleProfiler(module, sample_every=sample_every, device=device, **options)
