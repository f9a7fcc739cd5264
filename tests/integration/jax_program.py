"""A JAX program with reductions, a scan and a gradient, against the same on the CPU."""

import jax
import jax.numpy as jnp
import numpy as np


def loss(scale, samples):
    centred = samples - samples.mean(axis=1, keepdims=True)
    activations = jnp.tanh(centred * scale / jnp.sqrt(centred.var(axis=1, keepdims=True)))
    return jax.nn.logsumexp(jnp.cumsum(activations, axis=1) / 16, axis=1).mean()


def compile_and_run(platform, inputs):
    inputs = jax.device_put(inputs, jax.devices(platform)[0])
    return jax.jit(jax.value_and_grad(loss))(*inputs)


random = np.random.default_rng(0)
inputs = [random.standard_normal(shape, dtype=np.float32) for shape in [(256,), (64, 256)]]
for ours, theirs in zip(compile_and_run("gpu", inputs), compile_and_run("cpu", inputs), strict=True):
    np.testing.assert_allclose(ours, theirs, atol=1e-5, rtol=1e-3)
print("right")
