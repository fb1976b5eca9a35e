"""Three networks and their training step, in plain JAX and Optax. Nothing here knows of Halvik."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax


@dataclass(frozen=True)
class Network:
    parameters: Any
    logits: Callable[[Any, Any], Any]
    """Of the parameters and a batch."""
    inputs: Any
    labels: Any

    def training(self) -> tuple[Callable[[Any], Any], Any]:
        """A step of Adam, from a state to the next one and the loss, and the first state."""
        optimiser = optax.adam(1e-3)

        def loss(parameters: Any, inputs: Any, labels: Any) -> Any:
            logits = self.logits(parameters, inputs)
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

        def step(parameters: Any, moments: Any, *batch: Any) -> Any:
            value, gradients = jax.value_and_grad(loss)(parameters, *batch)
            updates, moments = optimiser.update(gradients, moments)
            return (optax.apply_updates(parameters, updates), moments), value

        compiled, batch = jax.jit(step), jax.device_put((self.inputs, self.labels))
        first = jax.device_put(self.parameters), jax.jit(optimiser.init)(self.parameters)
        return lambda state: compiled(*state, *batch), first


def _layer(chance: np.random.Generator, *shape: int, layers: tuple[int, ...] = ()) -> Any:
    weights = chance.standard_normal((*layers, *shape)) / np.sqrt(np.prod(shape[:-1]))
    return weights.astype(np.float32), np.zeros((*layers, shape[-1]), np.float32)


def _dense(layer: Any, x: Any) -> Any:
    return x @ layer[0] + layer[1]


def mlp(width: int = 512, batch: int = 128) -> Network:
    chance, sizes = np.random.default_rng(0), [(784, width), (width, width), (width, 10)]

    def logits(layers: Any, image: Any) -> Any:
        for layer in layers[:-1]:
            image = jax.nn.relu(_dense(layer, image))
        return _dense(layers[-1], image)

    layers, images = [_layer(chance, *it) for it in sizes], chance.random((batch, 784), np.float32)
    return Network(layers, jax.vmap(logits, (None, 0)), images, chance.integers(10, size=batch))


def convolutional(width: int = 32, batch: int = 32) -> Network:
    chance, window = np.random.default_rng(0), (1, 2, 2, 1)
    sizes = [(3, 3, 1, width), (3, 3, width, 2 * width), (98 * width, 4 * width), (4 * width, 10)]

    def logits(layers: Any, x: Any) -> Any:
        for weights, bias in layers[:2]:
            numbers = "NHWC", "HWIO", "NHWC"
            x = jax.lax.conv_general_dilated(x, weights, (1, 1), "SAME", dimension_numbers=numbers)
            x = jax.nn.relu(x + bias)
            x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, window, window, "VALID")
        return _dense(layers[3], jax.nn.relu(_dense(layers[2], x.reshape(len(x), -1))))

    layers, images = [_layer(chance, *it) for it in sizes], chance.random((batch, 28, 28, 1), "f4")
    return Network(layers, logits, images, chance.integers(10, size=batch))


def transformer(width: int = 128, batch: int = 8, length: int = 64, depth: int = 4) -> Network:
    chance, words, heads = np.random.default_rng(0), 8 * width, 4
    sizes = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]

    def normalised(x: Any) -> Any:
        return (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)

    def block(x: Any, layers: Any) -> Any:
        mixed = _dense(layers[0], normalised(x)).reshape(batch, length, 3 * heads, -1)
        q, k, v = jnp.split(mixed, 3, 2)
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / (width // heads) ** 0.5
        weights = jax.nn.softmax(jnp.where(jnp.tri(length, dtype=bool), scores, -1e9))
        x += _dense(layers[1], jnp.einsum("bhqk,bkhd->bqhd", weights, v).reshape(x.shape))
        return x + _dense(layers[3], jax.nn.gelu(_dense(layers[2], normalised(x)))), None

    def logits(parameters: Any, tokens: Any) -> Any:
        x = parameters["words"][tokens] + parameters["places"]
        x, _ = jax.lax.scan(block, x, parameters["blocks"])
        return _dense(parameters["head"], normalised(x))

    parameters = {
        "words": chance.standard_normal((words, width), np.float32),
        "places": chance.standard_normal((length, width), np.float32),
        "blocks": [_layer(chance, *it, layers=(depth,)) for it in sizes],
        "head": _layer(chance, width, words),
    }
    return Network(parameters, logits, *chance.integers(words, size=(2, batch, length)))


NETWORKS: dict[str, Callable[..., Network]] = {
    "mlp": mlp,
    "convolutional": convolutional,
    "transformer": transformer,
}
