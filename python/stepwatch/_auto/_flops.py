"""Counts the training FLOPs of a model by watching one real forward pass."""

from __future__ import annotations

import contextlib
import copy
import io
import random
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils import _pytree, flop_counter
from torch.utils._python_dispatch import TorchDispatchMode

from stepwatch._auto._patching import hide_from_compiler
from stepwatch._auto._wrappers import unwrapped
from stepwatch._count_flops import FORMULAS

_RECURRENT = ("mkldnn_rnn_layer", "_cudnn_rnn", "miopen_rnn")


class Count:
    """Watches from its making until `stop`. Compiled kernels hide their products, so a compiled
    model is counted from a copy with no data instead."""

    def __init__(
        self, module: Any, args: Any, kwargs: dict[str, Any], has_compiled: Callable[[], bool]
    ) -> None:
        self._call = module, args, kwargs
        self._has_compiled = has_compiled
        if "torch._dynamo" in sys.modules:
            hide_from_compiler()
        self._watch = None if has_compiled() or _is_compiled(module) else _Watch().__enter__()

    def stop(self) -> None:
        if self._watch is not None:
            self._watch.__exit__(None, None, None)

    def result(self) -> tuple[float, Any]:
        """Return the FLOPs of the forward and backward passes, and the dtype of most of them."""
        watch = self._watch
        if watch is None or self._has_compiled():
            watch = _watch_a_copy(*self._call)
        if watch.error is not None:
            raise watch.error
        return watch.flops.total(), max(watch.flops, key=watch.flops.__getitem__, default=None)


def _is_compiled(module: Any) -> bool:
    return any(hasattr(part, "_orig_mod") or part._compiled_call_impl for part in module.modules())


def _watch_a_copy(module: Any, args: Any, kwargs: dict[str, Any]) -> _Watch:
    fakes = FakeTensorMode(allow_non_fake_inputs=True)

    def without_data(tensor: Any) -> Any:
        """Unlike one on the meta device, it can be moved, and autocast applies to it."""
        with fakes:
            empty = torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device)
            return empty.requires_grad_(tensor.requires_grad)

    module = unwrapped(module)
    memo = {id(each): without_data(each) for each in (*module.parameters(), *module.buffers())}
    args, kwargs = _pytree.tree_map_only(torch.Tensor, without_data, (args, kwargs))
    with _unnoticed():
        twin = copy.deepcopy(module, memo)
        with torch.compiler.set_stance("force_eager"), fakes, _Watch() as watch:
            twin.forward(*args, **kwargs)  # without its hooks, which are the program's
    return watch  # type: ignore[no-any-return]


@contextlib.contextmanager
def _unnoticed() -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        undo.enter_context(contextlib.redirect_stdout(io.StringIO()))
        undo.enter_context(torch.random.fork_rng(devices=[]))
        undo.callback(random.setstate, random.getstate())
        if numpy_random := sys.modules.get("numpy.random"):
            undo.callback(numpy_random.set_state, numpy_random.get_state(legacy=False))
        # `catch_warnings` would have those that are shown only once shown again.
        undo.callback(setattr, warnings, "filters", warnings.filters)
        warnings.filters = [("ignore", None, Warning, None, 0)]
        yield


class _Watch(TorchDispatchMode):  # type: ignore[misc]
    """Unlike torch's own counter it takes no operation apart, so no bit of a result changes."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self.flops: Counter[Any] = Counter()
        self.error: Exception | None = None

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        try:
            if flops := _forward_flops(op, args, kwargs or {}, result):
                factors = [each for each in args if getattr(each, "ndim", 0) > 1]
                passes = _passes(op.__name__, factors)
                spared = _spared_at_the_start(args) if "rnn" in op.__name__ and passes > 1 else 0
                self.flops[factors[0].dtype] += flops * passes - spared
        except Exception as error:
            self.error = error
        return result


def _forward_flops(op: Any, args: Any, kwargs: dict[str, Any], result: Any) -> int:
    packet = getattr(op, "overloadpacket", None)
    name = getattr(packet, "__name__", "")
    if name in _RECURRENT:
        weights = args[1] if isinstance(args[1], list) else args[1:3]
        places = args[0].numel() // args[0].shape[-1]
        return int(2 * places * sum(each.numel() for each in weights if each.ndim == 2))
    if name in FORMULAS and name != "dot":
        return FORMULAS[name](*(getattr(each, "shape", each) for each in args))
    formula = flop_counter.flop_registry.get(packet)
    return 0 if formula is None else int(formula(*args, **kwargs, out_val=result))


def _spared_at_the_start(args: Any) -> int:
    """A recurrent kernel's inputs and first state may need no gradient."""
    is_one_layer = not isinstance(args[1], list)
    uses = [(args[0], args[1]), (args[5], args[2])] if is_one_layer else [(args[0], args[1][0])]
    return sum(2 * each.numel() * len(weight) for each, weight in uses if not each.requires_grad)


def _passes(name: str, factors: list[Any]) -> int:
    """The product itself, and one as large for the gradient of each factor that needs one."""
    if not torch.is_grad_enabled():
        # Only inside an autograd.Function, such as a reentrant checkpoint, are both modes off.
        return 1 if torch._C._is_fwd_grad_enabled() else 3
    if "attention" in name or "rnn" in name:
        return 3 if any(each.requires_grad for each in factors) else 1
    pair = factors[:2] if "conv" in name else factors[-2:]
    return 1 + sum(each.requires_grad for each in pair)
