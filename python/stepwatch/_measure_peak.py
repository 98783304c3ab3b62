"""Measures a local device's peaks, in the core or through torch."""

from __future__ import annotations

from stepwatch import _core
from stepwatch._peaks import dtype_name, name_now

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def measure_peak(
    device: Any = None, dtype: Any = None, *, budget_s: float = 3.0, remember: bool = True
) -> _core.Peak:
    """Measure a local device's rate and bandwidth, and remember them for `find_peak`.

    All but a CPU's fp32 is measured through torch, which starts the device's driver.
    """
    if isinstance(budget_s, bool) or not isinstance(budget_s, int | float):
        raise TypeError(f"budget_s must be a number, not {type(budget_s).__name__}")
    if not 0 < budget_s <= 600:
        raise ValueError(f"budget_s must be above 0 and at most 600, not {budget_s}")
    name, wanted = name_now(device), dtype_name(dtype)
    if name == "cpu" and wanted in ("", "fp32"):
        return _core.measure_cpu(budget_s, bool(remember))
    from stepwatch._torch._peaks import measure

    return measure("cpu" if name == "cpu" else device, wanted, budget_s, bool(remember))
