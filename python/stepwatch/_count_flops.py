"""The FLOPs of torch or JAX code whose architecture `Model` does not know."""

from __future__ import annotations

import sys
from math import prod

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    Shape = Sequence[int]


def count_flops(fn: Callable[..., object], /, *args: Any, **kwargs: Any) -> int:
    """Give the FLOPs of the matrix products and convolutions in `fn(*args, **kwargs)`.

    Torch code is run once. JAX code is only traced, and raises ValueError if its FLOPs depend on
    its data, as they can in a `cond` or a `while_loop`.

    For a training step, `fn` runs the backward pass too. Attention counts in full, whatever its
    mask. Layers that are checkpointed count twice, and kernels from outside torch not at all.
    """
    if not callable(fn):
        raise TypeError(f"fn must be callable, not {type(fn).__name__}")
    if "jax" not in sys.modules:
        return _run_under_torch(fn, args, kwargs)[0]
    from stepwatch._jax._flops import count, has_arrays

    is_jitted = isinstance(fn, sys.modules["jax"].stages.Wrapped)
    if "torch" in sys.modules and not is_jitted and not has_arrays((args, kwargs)):
        flops, result = _run_under_torch(fn, args, kwargs)
        if flops or not has_arrays(result):  # a closure shows only by its result that it is JAX's
            return flops
    return count(fn, args, kwargs)


def _run_under_torch(fn: Callable[..., object], args: Any, kwargs: Any) -> tuple[int, object]:
    try:
        import torch
        from torch.utils.flop_counter import FlopCounterMode
    except ImportError as error:
        raise ImportError(f"count_flops needs torch 2.6 or later: {error}") from error

    aten = torch.ops.aten
    formulas = {getattr(aten, name): f for name, f in FORMULAS.items() if hasattr(aten, name)}
    counter = FlopCounterMode(display=False, custom_mapping=formulas)
    counter.mod_tracker = _NoModules()
    with torch.compiler.set_stance("force_eager"), _unfused(torch), counter:
        result = fn(*args, **kwargs)
    return int(counter.get_total_flops()), result


class _NoModules:
    """Torch's own tracker hooks each module's inputs, which breaks `autograd.grad` of a leaf."""

    parents = ("Global",)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass


def _unfused(torch: Any) -> Any:
    """A context in which torch's own layers avoid the fused kernels that hide their products.

    Transformer layers leave theirs under any function mode. Recurrent ones must be kept from it.
    """
    recurrent = (torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu)
    mkldnn, cudnn = torch.backends.mkldnn, torch.backends.cudnn

    class Unfused(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, call: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            if call not in recurrent:
                return call(*args, **(kwargs or {}))
            before = mkldnn.enabled, cudnn.enabled
            mkldnn.enabled = cudnn.enabled = False
            try:
                return call(*args, **(kwargs or {}))
            finally:
                mkldnn.enabled, cudnn.enabled = before

    return Unfused()


def _attention(query: Shape, key: Shape, value: Shape, *_: Any, **__: Any) -> int:
    return 2 * prod(query[:-1]) * key[-2] * (query[-1] + value[-1])


def _attention_backward(_gradient: Shape, *shapes: Any, **__: Any) -> int:
    """Without the scores that a fused kernel computes again, which are no part of an MFU."""
    return 2 * _attention(*shapes)


def _grouped_product(left: Shape, right: Shape, *_: Any, **__: Any) -> int:
    """Experts' products. A 2-D operand holds all the groups, one after another."""
    groups = left[0] if len(left) == len(right) == 3 else 1
    return 2 * groups * left[-2] * left[-1] * right[-1]


def _product_in_place(_sum: Shape, left: Shape, right: Shape, *_: Any, **__: Any) -> int:
    return 2 * prod(left) * right[-1]


def _vector_product(left: Shape, *_: Any, **__: Any) -> int:
    return 2 * prod(left)


def _convolution_backward(
    gradient: Shape, inputs: Shape, weight: Shape, *rest: Any, **_: Any
) -> int:
    """Torch's own formula counts a grouped weight's gradient as if there were one group."""
    transposed, wanted = rest[4], rest[7]
    batch, _channels, *places = inputs if transposed else gradient
    return 2 * batch * prod(places) * prod(weight) * (int(wanted[0]) + int(wanted[1]))


FORMULAS: dict[str, Callable[..., int]] = {
    "_grouped_mm": _grouped_product,
    "addmm_": _product_in_place,
    "baddbmm_": _product_in_place,
    "convolution_backward": _convolution_backward,
    "dot": _vector_product,
    "mv": _vector_product,
}
for _kernel in (
    "flash_attention_for_cpu",
    "flash_attention",
    "efficient_attention",
    "cudnn_attention",
):
    FORMULAS[f"_scaled_dot_product_{_kernel}"] = _attention
    FORMULAS[f"_scaled_dot_product_{_kernel}_backward"] = _attention_backward
