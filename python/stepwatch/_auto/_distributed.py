"""The stage `communication`, and how many ranks share a batch."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import torch

from stepwatch._auto._patching import Adapter, Leave

if TYPE_CHECKING:
    from stepwatch._auto._session import Session

# Not isend and irecv, which do not wait, and which P2POp knows by their identity.
_COLLECTIVES = """
    all_gather all_gather_into_tensor all_gather_object all_gather_single all_reduce
    all_reduce_coalesced all_to_all all_to_all_single barrier broadcast broadcast_object_list gather
    gather_object monitored_barrier recv recv_object_list reduce reduce_scatter
    reduce_scatter_single reduce_scatter_tensor scatter scatter_object_list send send_object_list
    _broadcast_coalesced
""".split()  # noqa: SIM905


def adapt(session: Session, adapter: Adapter) -> None:
    if not torch.distributed.is_available():
        return
    gate = session.gate

    def enter(_args: object, _kwargs: object) -> Leave | None:
        if torch.compiler.is_compiling() or not (session.active or session.idle_tracker()):
            return None
        tracker = gate.tracker
        if not gate.busy:
            tracker.bridge()
        tracker.stages.begin("communication", tracker.stream(), "")
        return lambda _result: tracker.stages.end()

    for name in _COLLECTIVES:
        if hasattr(torch.distributed, name):
            adapter.wrap(torch.distributed, name, enter)
    adapter.wrap(torch.distributed.Work, "wait", enter)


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
