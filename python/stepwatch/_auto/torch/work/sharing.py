"""Which ranks work on the same batch, and what part of it each is credited with."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import torch

from stepwatch import _core
from stepwatch._auto.protocols import Pipeline
from stepwatch._auto.torch.models import KnownModel, is_kind
from stepwatch._core import Count

# How the names of a device mesh's axes begin.
_TENSOR_AXES = ("tp", "tensor", "model", "mp")
_DATA_AXES = ("dp", "ddp", "data", "fsdp", "hsdp", "ep", "expert", "cp", "context")


class Split(NamedTuple):
    """The ranks that share each layer of a model, and those that share each sequence."""

    tensor: int = 1
    sequence: int = 1


class Sharing:
    """The recorder divides each step's work by `ranks`, so a rank reports that much more."""

    def __init__(self, split: Split, pipeline: Pipeline | None, given_ranks: int | None) -> None:
        stages = 1 if pipeline is None else pipeline.ranks
        is_found = given_ranks is None or (stages > 1 and split.tensor > 1)
        self._tensor = split.tensor if is_found else max((given_ranks or 1) // stages, 1)
        self._sequence = split.sequence
        self.ranks = given_ranks or self._tensor * stages
        self._scale = self.ranks / self._tensor
        # Only the first stage is given the batch itself.
        self._has_batch = pipeline is None or pipeline.has_first_stage

    def flops(self, count: Count, has_dtensors: bool) -> Count:
        """A DTensor's products have the shapes of all its shards together, until it is compiled."""
        whole = count.whole if has_dtensors else 0
        model = whole + (count.model - whole) * self._tensor
        return count.times(self._scale * model / count.model) if count.model else count

    def tokens(self, tokens: float | None) -> float | None:
        return tokens * self._scale if tokens is not None and self._has_batch else None

    def samples(self, rows: float | None) -> float | None:
        return self.tokens(None if rows is None else rows / self._sequence)

    def lengths(self, lengths: list[int]) -> list[int]:
        return lengths * round(self._scale) if self._has_batch else []


def declared_ranks() -> int | None:
    return _core.count_setting("STEPWATCH_MODEL_PARALLEL")


def split_of(model: KnownModel, pipeline: Pipeline | None) -> Split:
    module: Any = (model.owner and model.owner.module()) or model.module()
    if not torch.distributed.is_available() or not torch.distributed.is_initialized():
        return Split()
    parts = list(module.modules())
    # Of one stage. Those that do not average their gradients with this one share its batch.
    ranks = torch.distributed.get_world_size() // (1 if pipeline is None else pipeline.ranks)
    if (state := sys.modules.get("megatron.core.parallel_state")) and state.is_initialized():
        tensor = state.get_tensor_model_parallel_world_size()
        return Split(tensor, state.get_context_parallel_world_size())
    if engines := [part for part in parts if is_kind(part, "DeepSpeedEngine")]:
        fields = vars(engines[0])
        averaging = fields.get("seq_dp_world_size") or fields["dp_world_size"]
        return Split(max(ranks // averaging, 1), fields.get("sequence_parallel_size") or 1)
    if reducer := model.reducer and model.reducer():
        return Split(max(ranks // reducer.process_group.size(), 1))
    return Split(_tensor_ranks(module, parts))


def _tensor_ranks(module: Any, parts: list[Any]) -> int:
    meshes = {id(mesh): mesh for mesh in map(_mesh_of, module.parameters()) if mesh is not None}
    sharded_on = _fsdp_axes(parts)
    by_mesh = (_tensor_ranks_of(mesh, sharded_on) for mesh in meshes.values())
    # transformers may keep its shards in plain tensors.
    by_transformers = (vars(part).get("_tp_size") for part in parts)
    return max((each for each in (*by_mesh, *by_transformers) if type(each) is int), default=1)


def _mesh_of(weight: Any) -> Any:
    """Data parallelism with `replicate` keeps a DTensor's shard, and its layout beside that."""
    return getattr(vars(weight).get("_st_info", weight), "device_mesh", None)


def _fsdp_axes(parts: list[Any]) -> set[str] | None:
    """Their names, as far as they have any. None without FSDP."""
    wrapped = [part for part in parts if hasattr(type(part), "_get_fsdp_state")]
    axes: set[str] = set()
    for part in wrapped:
        state = vars(part._get_fsdp_state())
        for group in state.get("_fsdp_param_groups") or [state.get("_fsdp_param_group")]:
            axes.update(() if group is None else group.mesh_info.mesh.mesh_dim_names or ())
    return axes if wrapped else None


def _tensor_ranks_of(mesh: Any, sharded_on: set[str] | None) -> int:
    ranks = 1
    for axis, name in enumerate(mesh.mesh_dim_names or [""] * mesh.ndim):
        if sharded_on is not None:
            is_other = bool(name) and name not in sharded_on
        else:
            is_other = mesh.ndim == 1 or name.lower().startswith(_TENSOR_AXES)
        if is_other and not name.lower().startswith(_DATA_AXES):
            ranks *= mesh.size(axis)
    return ranks
