"""Makes torch.compile trace through the recording calls as if they were not there.

Compiled code does not run its Python, so a section inside it has nothing to time. Eager calls are
not affected.
"""

from __future__ import annotations

import contextlib
from typing import Any

from torch._dynamo.decorators import substitute_in_graph
from torch._dynamo.guards import GuardBuilder
from torch._dynamo.variables.builder import VariableBuilder
from torch._dynamo.variables.ctx_manager import NullContextVariable

from stepwatch import _core

_SILENT_CALLS = ("add", "bump", "gauge", "work", "step", "begin_step")


class _IdleSection:
    """What `with section(...) as name` binds in compiled code."""

    def cancel(self) -> None:
        pass


def _substitute(original: Any, *, is_section: bool = False) -> None:
    # torch marks each stand-in, so they cannot be shared.
    def no_section(*args: Any, **kwargs: Any) -> contextlib.nullcontext[_IdleSection]:
        # Not a context manager of our own: torch cannot resume one after a graph break.
        return contextlib.nullcontext(_IdleSection())

    def nothing(*args: Any, **kwargs: Any) -> None:
        return None

    substitute_in_graph(original, skip_signature_check=True)(no_section if is_section else nothing)


def _trace_kept_section(builder: Any, _section: _core.Section) -> Any:
    builder.install_guards(GuardBuilder.TYPE_MATCH)
    return NullContextVariable(source=builder.source)


for _owner in (_core, _core.Recorder):
    _substitute(_owner.section, is_section=True)
    for _name in _SILENT_CALLS:
        _substitute(getattr(_owner, _name))
_substitute(_core.begin_slices)
_substitute(_core.finish_slices)
# For a section made outside the compiled code. torch has no public way to stand in for an object.
VariableBuilder._type_dispatch()[_core.Section] = _trace_kept_section
