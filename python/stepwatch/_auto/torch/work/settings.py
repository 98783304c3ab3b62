"""The device, the dtype and the ranks that share a batch, which an MFU needs."""

from __future__ import annotations

import os
import sys
from typing import Any

import torch

from stepwatch._auto.torch.models import KnownModel
from stepwatch._peaks import device_name, dtype_name


def ranks_to_a_batch(module: Any, reducer: Any) -> int:
    """`reducer` is the DDP wrapper in or round `module`, if it has one."""
    if given := os.environ.get("STEPWATCH_MODEL_PARALLEL"):
        if not given.isdecimal() or int(given) < 1:
            raise ValueError(f"STEPWATCH_MODEL_PARALLEL must be a count of ranks, not {given!r}")
        return int(given)
    if not torch.distributed.is_available() or not torch.distributed.is_initialized():
        return 1
    if reducer is not None:
        return max(int(torch.distributed.get_world_size() // reducer.process_group.size()), 1)
    meshes = {id(mesh): mesh for mesh in map(mesh_of, module.parameters()) if mesh is not None}
    shards_data = any(hasattr(part, "unshard") for part in module.modules())  # FSDP
    return max((_sharing(mesh, shards_data) for mesh in meshes.values()), default=1)


def has_mesh(module: Any) -> bool:
    return any(mesh_of(weight) is not None for weight in module.parameters())


def mesh_of(weight: Any) -> Any:
    return getattr(weight, "device_mesh", None)


def _sharing(mesh: Any, shards_data: bool) -> int:
    if not shards_data and mesh.ndim == 1:
        return int(mesh.size())
    ranks = 1
    for axis, name in enumerate(mesh.mesh_dim_names or ()):
        if name.lower().startswith(("tp", "tensor", "model", "mp")):
            ranks *= mesh.size(axis)
    return ranks


def place(model: KnownModel | None, counted_dtype: Any) -> dict[str, Any]:
    """The device and the dtype of its matrix products, as settings."""
    module = None if model is None else model.module()
    weight = None if model is None else model.weight()
    # With no model in sight, as in a compiled step, it is the device that the process has started.
    unseen = torch.device("cuda" if torch.cuda.is_initialized() else "cpu")
    device = unseen if weight is None else weight.device
    dtype = counted_dtype or _mixed_dtype(device.type) or _weight_dtype(module)
    if dtype == torch.float32 and device.type == "cuda" and _allows_tf32():
        dtype = "tf32"
    settings: dict[str, Any] = {"device": device_name(device)}
    try:
        settings["dtype"] = dtype_name(dtype) or None
    except ValueError:
        settings["device"] = f"{device.type} in {dtype}"  # for which there is no peak
    if isinstance(module, torch.nn.DataParallel) and module.device_ids:
        settings["devices"] = len(module.device_ids)
    return settings


def _weight_dtype(module: Any) -> Any:
    floats = (each for each in module.parameters() if each.ndim > 1 and each.is_floating_point())
    return getattr(max(floats, key=lambda each: each.numel(), default=None), "dtype", None)


def _mixed_dtype(kind: str) -> Any:
    if torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind):
        return torch.get_autocast_dtype(kind)
    # Accelerate, and so Trainer, turns autocast on inside the model's forward.
    state = sys.modules.get("accelerate.state")
    if state is not None and state.is_initialized():
        return {"bf16": torch.bfloat16, "fp16": torch.float16}.get(
            state.AcceleratorState().mixed_precision
        )
    return None


def _allows_tf32() -> bool:
    matmul = torch.backends.cuda.matmul
    precision = getattr(matmul, "fp32_precision", None)
    return bool(matmul.allow_tf32) if precision is None else bool(precision == "tf32")
