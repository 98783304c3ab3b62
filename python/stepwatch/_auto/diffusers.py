"""diffusers' pipelines, of which each call is one step of inference."""

from __future__ import annotations

import sys
from typing import Any

from torch import Tensor
from torch._C import DisableTorchFunction

from stepwatch._auto.adapter import Adapter
from stepwatch._auto.overrides import wrap_overrides
from stepwatch._auto.protocols import End
from stepwatch._auto.session import Session
from stepwatch._auto.torch.work.containers import parts_of

MODULE = "diffusers.pipelines.pipeline_utils"


def adapt(session: Session, adapter: Adapter) -> None:
    def begin(_args: object, _kwargs: object) -> End | None:
        loop = session.idle_loop()
        return loop.inference.begin_call(_samples_of) if loop and loop.infers else None

    wrap_overrides(adapter, sys.modules[MODULE].DiffusionPipeline, "__call__", begin)


def _samples_of(output: Any) -> int | None:
    """Its first field has the images, videos or sounds."""
    made = next(iter(parts_of(output)), None)
    if isinstance(made, Tensor) or type(made).__module__ == "numpy":
        with DisableTorchFunction():
            return next(iter(getattr(made, "shape", ())), None)
    return len(made) if type(made) is list else None
