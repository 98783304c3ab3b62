"""The stage `checkpoint`, and the evaluations that frameworks announce."""

from __future__ import annotations

import sys
from collections.abc import Callable

from stepwatch._auto._patching import Adapter, Leave
from stepwatch._auto._session import Session

Adapt = Callable[[Session, Adapter], None]


def begin_checkpoint(session: Session) -> Leave | None:
    tracker = session.idle_tracker()
    if tracker is None:
        return None
    tracker.open("checkpoint", on_device=False)
    return tracker.close_aside


def begin_eval(session: Session) -> Leave | None:
    tracker = session.idle_tracker()
    if tracker is None:
        return None
    tracker.begin_eval()
    return tracker.end_eval


def _wrapping(
    package: str, kind: str = "", *, saves: str, evaluates: str = ""
) -> tuple[str, Adapt]:
    def adapt(session: Session, adapter: Adapter) -> None:
        owner = getattr(sys.modules[package], kind) if kind else sys.modules[package]
        for names, begin in ((saves, begin_checkpoint), (evaluates, begin_eval)):
            for name in names.split():
                if hasattr(owner, name):
                    adapter.wrap(owner, name, lambda *_, begin=begin: begin(session))

    return package, adapt


BY_PACKAGE = dict(
    [
        _wrapping("torch", saves="save"),
        _wrapping("torch.distributed.checkpoint", saves="save async_save"),
        _wrapping("safetensors.torch", saves="save_file"),
        _wrapping("accelerate.accelerator", "Accelerator", saves="save_state save_model"),
        _wrapping("transformers.modeling_utils", "PreTrainedModel", saves="save_pretrained"),
        _wrapping(
            "transformers.trainer",
            "Trainer",
            saves="save_model _save_checkpoint",
            evaluates="evaluate predict",
        ),
        _wrapping("lightning.pytorch.trainer.trainer", "Trainer", saves="save_checkpoint"),
        _wrapping("pytorch_lightning.trainer.trainer", "Trainer", saves="save_checkpoint"),
    ]
)
