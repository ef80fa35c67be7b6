"""The mlp workload in JAX, with the whole step under jit and its state updated in place."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from workloads import BFLOAT16, LEARNING_RATE, MOMENTUM, read_batches, read_weights

VERSION = jax.__version__


def make_step(name: str, setup: list[str], threads: int, folder: Path) -> Callable[[int], float]:
    """JAX takes its thread count from the CPU affinity, which compare.py sets."""
    batches = [(jnp.asarray(x), jnp.asarray(y)) for x, y in read_batches(folder)]
    weights = {key: jnp.asarray(value.T) for key, value in read_weights(folder).items()}
    state = (weights, jax.tree.map(jnp.zeros_like, weights))
    operand_type = jnp.bfloat16 if BFLOAT16 in setup else jnp.float32

    def loss_of(weights: Any, x: Any, labels: Any) -> Any:
        for layer in ("fc1", "fc2", "head"):
            product = x.astype(operand_type) @ weights[f"{layer}.weight"].astype(operand_type)
            x = product + weights[f"{layer}.bias"]
            x = jax.nn.log_softmax(x) if layer == "head" else jax.nn.relu(x)
        return -jnp.take_along_axis(x, labels[:, None], axis=1).mean()

    def update(state: Any, x: Any, labels: Any) -> Any:
        weights, velocity = state
        loss, gradients = jax.value_and_grad(loss_of)(weights, x, labels)
        velocity = jax.tree.map(lambda v, g: MOMENTUM * v + g, velocity, gradients)
        return (jax.tree.map(lambda w, v: w - LEARNING_RATE * v, weights, velocity), velocity), loss

    compiled = jax.jit(update, donate_argnums=0)

    def step(batch: int) -> float:
        nonlocal state
        state, loss = compiled(state, *batches[batch])
        return float(loss)

    return step
