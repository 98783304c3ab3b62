"""Device peaks, for devices and dtypes as Python names them."""

from __future__ import annotations

import sys

from stepwatch import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The kinds of device that torch starts on first use, and can name.
_TORCH_KINDS = ("cuda", "xpu")


def peak_tflops(device_name: Any, dtype: Any = "bf16") -> float | None:
    """Return a device's dense rate in TFLOP/s, or None when it is unknown.

    `find_peak` says why. STEPWATCH_PEAK_TFLOPS does not change the result.
    """
    return _core.peak_tflops(name_now(device_name), dtype_name(dtype))


def find_peak(device: Any = None, dtype: Any = None) -> _core.Peak:
    """Return a device's rate and bandwidth, with their sources. Starts no driver.

    `device` is a name such as "H100 SXM", "cpu", "cuda:0" or a torch.device; by default the one
    that this process uses or would use. `dtype` is by default the device's usual one.
    """
    return _core.find_peak(name_now(device), dtype_name(dtype))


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


def device_name(device: Any) -> str | None:
    """Return the name to look `device` up by, or None when only a later look can tell.

    That is so for None, "cuda" or "cuda:1" until torch has started the device. Starts no driver.
    """
    torch = sys.modules.get("torch")
    if device is None:
        return device_name(started) if (started := started_kind()) else None
    if not isinstance(device, str) and not (torch and isinstance(device, torch.device)):
        raise TypeError(
            'device must be a name such as "H100 SXM", "cpu" or "cuda:0", or a torch.device, '
            f"not {type(device).__name__}"
        )
    kind, colon, index = str(device).strip().lower().partition(":")
    if kind not in ("cpu", *_TORCH_KINDS):
        return str(device)
    if colon and not index.isdecimal():
        raise ValueError(f'{device!r} is no device: expected a name such as "cpu" or "cuda:0"')
    if kind == "cpu":
        return kind
    return _ask_torch(torch, kind, int(index) if colon else None)


def dtype_name(dtype: Any) -> str:
    """Return "bf16" for "bfloat16" or torch.bfloat16, and so on; "" for None."""
    if dtype is None:
        return ""
    torch = sys.modules.get("torch")
    if isinstance(dtype, str) or (torch and isinstance(dtype, torch.dtype)):
        return _core.canonical_dtype(str(dtype))
    # numpy's and JAX's scalar types and dtypes
    name = dtype.__name__ if isinstance(dtype, type) else getattr(dtype, "name", None)
    if not isinstance(name, str) or dtype is float:
        raise TypeError(f'dtype must be a name such as "bf16" or a torch dtype, not {dtype!r}')
    return _core.canonical_dtype(name)


def name_now(device: Any) -> str:
    name = device_name(device)
    if name is not None:
        return name
    return _core.local_device() if device is None else str(device)


def started_kind() -> str | None:
    """Return the kind of accelerator that torch has started. Asking starts none."""
    torch = sys.modules.get("torch")
    return next((kind for kind in _TORCH_KINDS if _is_started(torch, kind)), None)


def _is_started(torch: Any, kind: str) -> bool:
    module = getattr(torch, kind, None)
    return module is not None and bool(module.is_initialized())


def _ask_torch(torch: Any, kind: str, index: int | None) -> str | None:
    if not _is_started(torch, kind):
        return None
    module = getattr(torch, kind)
    if index is not None and index >= (count := module.device_count()):
        raise ValueError(f"there is no {kind}:{index}: the number of GPUs visible is {count}")
    properties = module.get_device_properties(module.current_device() if index is None else index)
    if kind == "cuda" and torch.version.hip:
        return _core.amd_gpu_name(properties.name, properties.multi_processor_count)
    return str(properties.name)
