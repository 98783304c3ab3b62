"""The libraries' calls that make a model's input, in a loop of inference that has no loader."""

from __future__ import annotations

import functools
import sys

from stepwatch._auto.adapter import Adapter
from stepwatch._auto.protocols import End
from stepwatch._auto.session import Session

# The module, the class in it, the method, and its section under `data`.
_CALLS = (
    ("transformers.tokenization_utils_base", "PreTrainedTokenizerBase", "__call__", "tokenize"),
    ("transformers.image_processing_utils", "BaseImageProcessor", "__call__", "preprocess"),
    ("torchvision.transforms.transforms", "Compose", "__call__", "preprocess"),
    ("torchvision.transforms.v2._container", "Compose", "forward", "preprocess"),
)


def adapt(session: Session) -> None:
    for module, kind, method, name in _CALLS:
        install = functools.partial(_adapt, module, kind, method, name)
        session.adapt_while_inferring(module, f"the input from {module}", install)


def _adapt(
    module: str, kind: str, method: str, name: str, session: Session, adapter: Adapter
) -> None:
    def begin(_args: object, _kwargs: object) -> End | None:
        loop = session.idle_loop() if session.active else None  # as a forked helper is not
        if loop is None or not (loop.infers and loop.inference.may_wait()):
            return None
        return loop.inference.begin_input(name)

    owner = getattr(sys.modules[module], kind, None)
    if owner is not None:
        adapter.wrap(owner, method, begin)
