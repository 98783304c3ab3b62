"""`count_flops` of JAX functions, against counts derived by hand."""

import jax
import jax.numpy as jnp
import numpy
import pytest
from doubles import build_double
from jax import lax

import stepwatch as sw


def shaped(*shape, dtype="float32"):
    return jax.ShapeDtypeStruct(shape, dtype)


X, W = shaped(4, 8), shaped(8, 8)
PRODUCT = 2 * 4 * 8 * 8


def layer(w, x):
    return jnp.tanh(x @ w)


def trained(fn, *by):
    return jax.grad(lambda *operands: fn(*operands).sum(), by)


def scanned(weights, x):
    return lax.scan(lambda x, w: (layer(w, x), None), x, weights)[0]


@jax.custom_vjp
def own_gradient(w, x):
    return x @ w


own_gradient.defvjp(lambda w, x: (x @ w, (w, x)), lambda kept, g: (kept[1].T @ g, g @ kept[0].T))
own_tangent = jax.custom_jvp(lambda w, x: x @ w)
own_tangent.defjvp(lambda at, d: (at[1] @ at[0], d[1] @ at[0] + at[1] @ d[0]))


@pytest.mark.parametrize(
    ("fn", "operands", "products"),
    [
        (layer, (W, X), 1),
        (lambda w, x: x * 2 + w.sum(), (W, X), 0),
        (trained(layer, 0), (W, X), 2),
        (trained(layer, 0, 1), (W, X), 3),
        (jax.jit(lambda w, x: jax.jit(layer)(w, jax.jit(layer)(w, x))), (W, X), 2),
        (jax.vmap(layer, (None, 0)), (W, shaped(5, 4, 8)), 5),
        (jax.vmap(layer), (shaped(5, 8, 8), shaped(5, 4, 8)), 5),
        (scanned, (shaped(6, 8, 8), X), 6),
        (trained(scanned, 0, 1), (shaped(6, 8, 8), X), 18),
        (lambda w, x: lax.map(lambda x: scanned(w, x), x), (shaped(6, 8, 8), shaped(2, 4, 8)), 12),
        (lambda w, x: lax.fori_loop(0, 7, lambda _, x: layer(w, x), x), (W, X), 7),
        (trained(jax.checkpoint(layer), 0, 1), (W, X), 4),
        (own_gradient, (W, X), 1),
        (trained(own_gradient, 0, 1), (W, X), 3),
        (own_tangent, (W, X), 1),
        (trained(own_tangent, 0, 1), (W, X), 3),
        (lambda w, x: lax.cond(x[0, 0] > 0, layer, own_gradient, w, x), (W, X), 1),
        (lambda w, x: lax.while_loop(lambda x: x.sum() < 9, jnp.exp, x @ w), (W, X), 1),
        (lambda w, x: lax.custom_linear_solve(lambda v: v @ w, x, lambda _, b: b @ w), (W, X), 1),
    ],
)
def test_products_count_through_every_transformation(fn, operands, products):
    assert sw.count_flops(jax.jit(fn), *operands) == products * PRODUCT


def test_flops_that_depend_on_the_data_are_refused():
    with pytest.raises(ValueError, match="branches of a cond take from 0 to 512"):
        sw.count_flops(lambda w, x: lax.cond(x[0, 0] > 0, layer, lambda _, x: x, w, x), W, X)
    with pytest.raises(ValueError, match="while loop takes 512 for each"):
        sw.count_flops(
            lambda w, x, n: lax.fori_loop(0, n, lambda _, x: layer(w, x), x),
            *(W, X, shaped(dtype="int32")),
        )
    with pytest.raises(ValueError, match="call_exported hides"):
        sw.count_flops(jax.export.export(jax.jit(layer))(W, X).call, W, X)


@pytest.mark.parametrize(
    ("size", "options", "places"),
    [
        (10, {}, 10),
        (10, {"padding": "VALID"}, 8),
        (10, {"window_strides": (2, 2)}, 5),
        (2, {"window_strides": (2, 2)}, 1),
        (1, {}, 1),
        (10, {"padding": "VALID", "rhs_dilation": (2, 2)}, 6),
        (10, {"feature_group_count": 2}, 10),
        (10, {"padding": [(2, 2)] * 2, "lhs_dilation": (2, 2)}, 10),  # transposed: its input's
    ],
)
def test_a_convolution_and_each_of_its_gradients_cost_the_same(size, options, places):
    channels_last = ("NHWC", "HWIO", "NHWC")
    options = {"window_strides": (1, 1), "padding": "SAME"} | options

    def convolve(x, w):
        return lax.conv_general_dilated(x, w, dimension_numbers=channels_last, **options)

    per_group = 4 // options.get("feature_group_count", 1)
    operands = shaped(5, size, size, 4), shaped(3, 3, per_group, 6)
    forward = 2 * 5 * places**2 * 3 * 3 * per_group * 6
    functions = [convolve, trained(convolve, 0), trained(convolve, 1)]
    assert [sw.count_flops(fn, *operands) for fn in functions] == [forward, *[2 * forward] * 2]


def test_a_row_of_a_ragged_product_meets_one_expert():
    operands = shaped(10, 4), shaped(3, 4, 6), shaped(3, dtype="int32")
    assert sw.count_flops(lax.ragged_dot, *operands) == 2 * 10 * 4 * 6
    assert sw.count_flops(trained(lax.ragged_dot, 0, 1), *operands) == 6 * 10 * 4 * 6


@pytest.mark.parametrize("implementation", ["xla", "cudnn"])
def test_attention_counts_in_full_and_by_its_query_heads(implementation, monkeypatch):
    # Tracing the fused kernel needs no GPU, but for these checks.
    fused = "jax._src.cudnn.fused_attention_stablehlo."
    monkeypatch.setattr(fused + "check_cudnn_version", lambda: 91000)
    monkeypatch.setattr(fused + "check_is_flash_attention", lambda *_, **__: None)

    def attend(*operands):
        return jax.nn.dot_product_attention(
            *operands, is_causal=True, implementation=implementation
        )

    query, key = shaped(2, 16, 4, 8, dtype="bfloat16"), shaped(2, 32, 2, 8, dtype="bfloat16")
    forward = 2 * 2 * 4 * 16 * 32 * (8 + 8)
    assert sw.count_flops(attend, query, key, key) == forward
    assert sw.count_flops(trained(attend, 0, 1, 2), query, key, key) == 3 * forward


def test_a_pallas_kernel_counts_for_each_point_of_its_grid():
    from jax.experimental import pallas

    def kernel(w, x, out):
        out[...] = x[...] @ w[...]

    rows = pallas.BlockSpec((2, 8), lambda i: (i, 0))
    whole = pallas.BlockSpec((8, 8), lambda i: (0, 0))
    call = pallas.pallas_call(kernel, X, grid=(2,), in_specs=[whole, rows], out_specs=rows)
    assert sw.count_flops(call, W, X) == PRODUCT


def test_a_transformers_count_is_its_formula():
    model = sw.Model(layers=3, hidden_size=8, heads=2, mlp_size=16, vocabulary=32)

    def block(x, w):
        heads = [(x @ w[name]).reshape(2, 5, 2, 4) for name in "qkv"]
        x += jax.nn.dot_product_attention(*heads, is_causal=True).reshape(x.shape) @ w["o"]
        return x + (jax.nn.silu(x @ w["gate"]) * (x @ w["up"])) @ w["down"], None

    def logits(weights, tokens):
        return lax.scan(block, weights["table"][tokens], weights["blocks"])[0] @ weights["head"]

    blocks = dict.fromkeys("qkvo", shaped(3, 8, 8))
    blocks |= {"gate": shaped(3, 8, 16), "up": shaped(3, 8, 16), "down": shaped(3, 16, 8)}
    weights = {"table": shaped(32, 8), "blocks": blocks, "head": shaped(8, 32)}
    per_token = 6 * (3 * (4 * 64 + 3 * 128) + 256) + 12 * 3 * 8 * 5
    counted = sw.count_flops(trained(logits, 0), weights, shaped(2, 5, dtype="int32"))
    assert counted == 10 * per_token == model.train_flops([5, 5])


def test_nothing_runs_and_only_arrays_are_traced():
    calls = []

    def step(w, x, *, repeats, name):
        jax.debug.callback(calls.append, x)
        for _ in range(repeats):
            x = layer(w[name], x)
        return w, x

    w, x = {"a": jnp.ones((8, 8))}, numpy.ones((4, 8))
    donating = jax.jit(step, donate_argnums=0, static_argnames=("repeats", "name"))
    for fn in (step, donating):
        assert sw.count_flops(fn, w, x, repeats=3, name="a") == 3 * PRODUCT
    jax.effects_barrier()
    assert (calls, w["a"].is_deleted()) == ([], False)


def test_all_devices_count_and_torch_code_is_told_apart(python):
    done = python(
        """
        import jax, jax.numpy as jnp
        from jax.sharding import PartitionSpec as P
        jax.config.update("jax_num_cpu_devices", 4)
        w, x = jnp.ones((8, 8)), jnp.ones((4, 8))
        mesh = jax.sharding.Mesh([jax.devices()[:2], jax.devices()[2:]], ("a", "b"))
        for axes in (("a", "b"), ("a",)):
            specs = {"in_specs": (P(axes), P()), "out_specs": P(axes), "axis_names": set(axes)}
            print(sw.count_flops(jax.jit(jax.shard_map(jnp.dot, mesh=mesh, **specs)), x, w))
        print(sw.count_flops(jax.pmap(lambda row: row @ w), x), sw.count_flops(lambda: x @ w))
        assert "torch" not in sys.modules
        import torch
        print(sw.count_flops(lambda: x @ w), sw.count_flops(jnp.dot, x, w))
        print(sw.count_flops(torch.mm, torch.ones(4, 8), torch.ones(8, 8)))
        """
    )
    assert done.stdout.split() == ["512"] * 7


def test_a_job_that_has_started_a_gpu_as_xla_does_gets_that_gpus_peak(python, tmp_path):
    """On the test double of the driver. XLA keeps a primary context, current on no thread."""
    done = python(
        """
        import ctypes
        sw.configure(flops_per_step=1e9)
        cuda = ctypes.CDLL(sys.argv[1])
        cuda.cuInit(0)
        cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 1)
        sw.add("train", 0.1)
        sw.step()
        peak = sw.snapshot().throughput.basis.peak
        print(peak.device, peak.flops == 1e12 * sw.peak_tflops("L4"))
        """,
        build_double("cuda_driver.cpp", tmp_path / "libcuda.so.1"),
    )
    assert done.stdout == "NVIDIA L4 True\n"
