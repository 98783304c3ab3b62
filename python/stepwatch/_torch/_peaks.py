"""Measures a device's peaks by the best that torch reaches on it."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

from stepwatch import _core
from stepwatch._bench import bench
from stepwatch._peaks import device_name

_TORCH_DTYPES = {"bf16": "bfloat16", "fp16": "float16", "tf32": "float32", "fp32": "float32"}
_SIDES = (256, 512, 1024, 2048, 4096, 8192)
_READ_BYTES = 2**31  # eight times the largest GPU cache


def measure(device: Any, dtype: str, budget_s: float, remember: bool) -> _core.Peak:
    if dtype and dtype not in _TORCH_DTYPES:
        raise ValueError(f'dtype "{dtype}" cannot be measured: give bf16, fp16, tf32 or fp32')
    torch = import_torch()
    target = _available_device(torch, device)
    if dtype == "tf32" and target.type != "cuda":
        raise ValueError(f'dtype "tf32" can be measured only on a CUDA device, not on {target}')
    dtype = dtype or native_dtypes(target)[0]
    if target.type == "cpu":
        # A CPU with no units for the dtype computes it in fp32. torch's slow path is no peak.
        fp32 = _core.measure_cpu(budget_s / 2, remember)
        flops = max(matmul_rate(target, dtype, budget_s / 2), fp32.flops or 0)
        return _core.accept_measurement("cpu", dtype, flops, fp32.bandwidth, remember)
    flops = matmul_rate(target, dtype, budget_s * 0.75)
    bandwidth = read_rate(target, budget_s * 0.25)
    name = device_name(target) or str(target)
    return _core.accept_measurement(name, dtype, flops, bandwidth, remember)


def import_torch() -> Any:
    try:
        import torch
    except ImportError as error:
        raise _core.Error(
            f"measuring a GPU, or a CPU in any dtype but fp32, needs torch ({error})"
        ) from error
    return torch


def native_dtypes(device: Any) -> list[str]:
    """Return the dtypes that a GPU has hardware for, the usual one first."""
    torch = import_torch()
    if torch.device(device).type != "cuda" or torch.version.hip:
        return ["bf16", "fp16", "fp32"]
    ampere_or_later = torch.cuda.get_device_capability(device) >= (8, 0)
    return ["bf16", "fp16", "tf32", "fp32"] if ampere_or_later else ["fp16", "fp32"]


def matmul_rate(device: Any, dtype: str, budget_s: float) -> float:
    """Return the best FLOP/s of square products, as large as the time and the memory allow."""
    torch = import_torch()
    element = getattr(torch, _TORCH_DTYPES[dtype])
    deadline = time.monotonic() + budget_s

    def time_of(side: int, seconds: float) -> float:
        # Constant data draws the least power, so the clock stays at its highest.
        a, b, product = torch.ones(3, side, side, dtype=element, device=device)
        return _best_time(lambda: torch.mm(a, b, out=product), device, seconds)

    rates: dict[int, float] = {}
    with _exactly_in(torch, torch.device(device).type, dtype):
        for side in _SIDES:
            if rates and 3 * side**2 * element.itemsize > _spare_bytes(torch, device):
                break
            seconds = time_of(side, budget_s / 20)
            rates[side] = 2 * side**3 / seconds
            if 8 * seconds > budget_s / 10:
                break
        side = max(rates, key=rates.__getitem__)
        rest_s = max(deadline - time.monotonic(), budget_s / 20)
        return max(rates[side], 2 * side**3 / time_of(side, rest_s))


def read_rate(device: Any, budget_s: float, size: int = _READ_BYTES) -> float:
    """Return the best bytes a second of summing a buffer far larger than the caches."""
    torch = import_torch()
    spare = _spare_bytes(torch, device)
    if spare < size / 4:
        raise _core.Error(f"too little memory is free on {device} to measure its bandwidth")
    values = torch.ones(int(min(size, spare)) // 4, dtype=torch.float32, device=device)
    return int(values.numel()) * 4 / _best_time(values.sum, device, budget_s)


def _best_time(fn: Callable[[], object], device: Any, budget_s: float) -> float:
    # A peak is the fastest sample, so a well-known median is no reason to stop.
    stats = bench(
        fn,
        device=device,
        budget_s=budget_s,
        warmup_s=0,
        precision=0,
        min_samples=2,
        peak_memory=False,
    )
    if not stats.min_s:
        raise _core.Error(f"the timer of {device} gave no time")
    return stats.min_s


def _available_device(torch: Any, device: Any) -> Any:
    if device is None:
        device = "xpu" if hasattr(torch, "xpu") and torch.xpu.is_available() else "cuda"
    kind = str(device).partition(":")[0]
    if kind not in ("cpu", "cuda", "xpu"):
        raise ValueError(f'{device!r} cannot be measured: give "cpu", "cuda:0" or "xpu:0"')
    target = torch.device(device)
    if kind != "cpu" and (target.index or 0) >= getattr(torch, kind).device_count():
        raise _core.Error(f'torch finds no "{target}" to measure. For the CPU, give "cpu"')
    return target


def _spare_bytes(torch: Any, device: Any) -> float:
    module = getattr(torch, torch.device(device).type)
    if not hasattr(module, "mem_get_info"):
        return float("inf")
    return float(module.mem_get_info(device)[0]) / 2


@contextlib.contextmanager
def _exactly_in(torch: Any, kind: str, dtype: str) -> Iterator[None]:
    """Keep the job's autocast and TF32 settings from changing what is measured."""
    matmul = torch.backends.cuda.matmul
    # Since 2.9 torch refuses to read the older setting once the newer one has been used.
    if hasattr(matmul, "fp32_precision"):
        setting, value = "fp32_precision", "tf32" if dtype == "tf32" else "ieee"
    else:
        setting, value = "allow_tf32", dtype == "tf32"  # type: ignore[assignment]
    before = getattr(matmul, setting)
    setattr(matmul, setting, value)
    try:
        with torch.autocast(kind, enabled=False):
            yield
    finally:
        setattr(matmul, setting, before)
