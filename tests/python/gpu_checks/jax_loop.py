"""A JAX loop that never waits. Without CUDA it runs on the CPU, which JAX also runs ahead of."""

import importlib.util
import os
import time

import stepwatch as sw
from gpu_checks.recorded import WARMUP, read, step_time
from gpu_checks.rows import CannotRun, equal, holds

STEPS = 30  # JAX makes the host wait once it is 32 calls ahead


def jax(device):
    if importlib.util.find_spec("jax") is None:
        raise CannotRun("jax is not installed")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    is_real = device == "cuda"
    if not is_real:
        os.environ["JAX_PLATFORMS"] = "cpu"
    import jax
    import jax.numpy as jnp

    if is_real and jax.default_backend() != "gpu":
        raise CannotRun("this jax finds no GPU")
    size, dtype, layers = (8192, jnp.bfloat16, 8) if is_real else (512, jnp.float32, 4)

    def loss_of(weights, inputs):
        for _ in range(layers):
            inputs = jnp.tanh(inputs @ weights)
        return jnp.square(inputs.astype(jnp.float32)).mean()

    @jax.jit
    def update(weights, inputs):
        loss, gradient = jax.value_and_grad(loss_of)(weights, inputs)
        return weights - 1e-3 * gradient, loss

    inputs = jax.random.normal(jax.random.key(0), (size, size), dtype)
    weights = inputs / size**0.5
    sw.start("run")
    for step in range(STEPS):
        if step == WARMUP:
            weights.block_until_ready()
            began = time.perf_counter()
        with sw.section("train_step"):
            weights, loss = update(weights, inputs)
            sw.track(loss)
        sw.step()
    is_ahead = not loss.is_ready()
    loss.block_until_ready()
    truth_s = (time.perf_counter() - began) / (STEPS - WARMUP)
    sw.wait_for_devices()
    sw.stop()

    run = read("run")
    yield equal("steps", run.snapshot.steps.count, STEPS)
    yield step_time(run, truth_s, within=0.05)
    yield holds("the host at its last step", "ahead" if is_ahead else "waited", "ahead", is_ahead)
