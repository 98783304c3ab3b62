"""FLOPs from a jaxpr. XLA's own cost analysis is no use: it counts a loop's body once."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

import jax
import numpy
from jax.extend.core import jaxprs_in_params

_TRACED = (jax.Array, jax.ShapeDtypeStruct, numpy.ndarray)
_OPAQUE = ("call_exported", "call_tf", "call_hi_primitive", "call_hi_primitive_linearized")


def has_arrays(tree: object) -> bool:
    leaves = jax.tree_util.tree_leaves(tree)
    return any(isinstance(leaf, jax.Array | jax.ShapeDtypeStruct) for leaf in leaves)


def count(fn: Callable[..., object], args: Any, kwargs: Any) -> int:
    """Only arrays are traced, so that flags and sizes can steer `fn` as they do in a plain call."""
    leaves, structure = jax.tree_util.tree_flatten((args, kwargs))
    arrays = {at: leaf for at, leaf in enumerate(leaves) if isinstance(leaf, _TRACED)}

    def call(tracers: dict[int, Any]) -> None:
        args, kwargs = structure.unflatten(tracers.get(at, leaf) for at, leaf in enumerate(leaves))
        fn(*args, **kwargs)

    return _flops(jax.make_jaxpr(call)(arrays))


def _flops(jaxpr: Any) -> int:
    total = 0
    flipped = set()
    for equation in jaxpr.eqns:
        name = equation.primitive.name
        if name == "rev":
            flipped.add(id(equation.outvars[0]))
        elif name == "conv_general_dilated":
            total += _convolution(equation, kernel_is_flipped=id(equation.invars[1]) in flipped)
        elif name in _OPAQUE:
            raise _unknown(f"{name} hides what it computes")
        else:
            total += _RULES.get(name.removesuffix("_wrapper"), _inside)(equation)
    return total


def _unknown(reason: str) -> ValueError:
    return ValueError(
        f"the FLOPs cannot be known without running the function: {reason}. Count the parts "
        "one by one, and give each step's sum to work(flops=...)"
    )


def _shapes(equation: Any) -> list[tuple[int, ...]]:
    return [getattr(operand.aval, "shape", ()) for operand in equation.invars]


def _inside(equation: Any) -> int:
    return sum(map(_flops, jaxprs_in_params(equation.params)))


def _product(equation: Any, dimensions: Any, groups: Any = ()) -> int:
    left, right, *_ = _shapes(equation)
    (_, contracted), (_, batch) = dimensions
    shared = {*contracted, *batch, *groups}
    return 2 * prod(left) * prod(size for axis, size in enumerate(right) if axis not in shared)


def _dot(equation: Any) -> int:
    return _product(equation, equation.params["dimension_numbers"])


def _ragged_dot(equation: Any) -> int:
    """Each row is multiplied by one group's matrix."""
    numbers = equation.params["ragged_dot_dimension_numbers"]
    return _product(equation, numbers.dot_dimension_numbers, numbers.rhs_group_dimensions)


def _convolution(equation: Any, *, kernel_is_flipped: bool) -> int:
    """Each gradient costs what the forward pass does, as in torch.

    JAX writes gradients and transposed convolutions as plain ones over inputs that it fills up with
    zeros, which are no work.
    """
    shapes = (*_shapes(equation), equation.outvars[0].aval.shape)
    inputs, kernel, outputs = (
        [shape[axis] for axis in order]
        for shape, order in zip(shapes, equation.params["dimension_numbers"], strict=True)
    )
    flops = 2 * outputs[0] * outputs[1] * kernel[1]
    axes = zip(inputs[2:], kernel[2:], outputs[2:], equation.params["lhs_dilation"], strict=True)
    for size_in, taps, size_out, dilation in axes:
        if kernel_is_flipped:  # an input's gradient
            flops *= min(size_in, size_out) * taps
        elif dilation > 1:  # a transposed convolution, or its kernel's gradient
            flops *= size_in * min(taps, size_out)
        else:
            flops *= size_out * taps
    return int(flops)


def _attention(equation: Any) -> int:
    """cuDNN's fused kernel, in full whatever its mask."""
    query, key, value, *_ = _shapes(equation)
    if key[0] != query[0]:
        raise _unknown("paged attention reads as many keys as its tables say")
    heads_come_first = equation.params["layout"] == 1
    return 2 * prod(query[:-1]) * key[2 if heads_come_first else 1] * (query[-1] + value[-1])


def _cond(equation: Any) -> int:
    counts = [_flops(branch) for branch in equation.params["branches"]]
    if min(counts) != max(counts):
        raise _unknown(f"the branches of a cond take from {min(counts):,} to {max(counts):,}")
    return counts[0]


def _while(equation: Any) -> int:
    if each := _inside(equation):
        raise _unknown(f"a while loop takes {each:,} for each of its turns")
    return 0


def _shard_map(equation: Any) -> int:
    """Its body has one device's shapes."""
    given = equation.params
    axes = given.get("newly_manual_axes", given.get("manual_axes"))
    if axes is None:
        axes = set(given["mesh"].axis_names) - given["auto"]
    return int(prod(given["mesh"].shape[axis] for axis in axes)) * _inside(equation)


def _pallas_call(equation: Any) -> int:
    each, grid = _inside(equation), equation.params["grid_mapping"].grid
    if each and not all(isinstance(size, int) for size in grid):
        raise _unknown(f"a Pallas kernel takes {each:,} for each point of a dynamic grid")
    return each and each * prod(grid)


_RULES: dict[str, Callable[[Any], int]] = {
    "dot_general": _dot,
    "scaled_dot": _dot,
    "scaled_matmul": lambda equation: _product(equation, (((2,), (2,)), ((0,), (0,)))),
    "ragged_dot_general": _ragged_dot,
    "dot_product_attention_fwd": _attention,
    "dot_product_attention_fp8_fwd": _attention,
    "dot_product_attention_bwd": lambda equation: 2 * _attention(equation),
    "dot_product_attention_fp8_bwd": lambda equation: 2 * _attention(equation),
    "cond": _cond,
    "while": _while,
    "scan": lambda equation: equation.params["length"] * _inside(equation),
    "shard_map": _shard_map,
    "xla_pmap": lambda equation: equation.params["axis_size"] * _inside(equation),
    "pallas_call": _pallas_call,
    # It also holds the functions that only its gradient would run.
    "custom_linear_solve": lambda equation: _flops(equation.params["jaxprs"].solve),
}
