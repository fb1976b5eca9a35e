"""One side of a row: `PLATFORM WORK`. It takes turns as `bench.turns` asks, or gives one answer."""

import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bench.from_jax.networks import NETWORKS


def _step(work: str) -> Callable[[], Any]:
    if work == "tiny-call":
        function, x = jax.jit(lambda it: it * 2 + 1), jax.device_put(np.arange(4, dtype="f4"))
        return lambda: function(x).block_until_ready()
    train, state = NETWORKS[work]().training()

    def step() -> Any:
        nonlocal state
        state, loss = train(state)
        return loss.block_until_ready()

    return step


def _first_calls() -> list[float]:
    """The time of each of some small operations, none of which has been compiled."""
    x, times = jax.device_put(np.ones((4, 8), np.float32)), []
    operations: list[Callable[[Any], Any]] = [
        *(jnp.negative, jnp.exp, jnp.tanh, jnp.sqrt, jnp.sum, jnp.max, jnp.transpose, jnp.ravel),
        *(
            lambda it: it + it,
            lambda it: it * 2,
            lambda it: it > 0,
            lambda it: it @ np.ones(8, "f4"),
        ),
        *(lambda it: it.astype(np.int32), jnp.argmax, jax.nn.relu),
    ]
    for operation in operations:
        start = time.perf_counter()
        operation(x).block_until_ready()
        times.append(time.perf_counter() - start)
    return times


def _memory() -> list[int]:
    """The resident bytes after 1,000 steps, and after 10,000 more."""
    (train, state), sizes = NETWORKS["mlp"](64, 32).training(), []
    for count in (1000, 10_000):
        for _ in range(count):
            state, loss = train(state)
        loss.block_until_ready()
        with open("/proc/self/statm", encoding="ascii") as file:
            sizes.append(int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE"))
    return sizes


def main() -> None:
    platform, work, *once = sys.argv[1:]
    os.environ["HALVIK_DEVICE"] = "local-task"
    jax.config.update("jax_platforms", platform)
    if work in ("eager", "memory"):
        print(json.dumps(_first_calls() if work == "eager" else _memory()))
        return
    step = _step(work)
    first = [np.asarray(step()).tolist() for _ in range(3)]
    if once:
        print(json.dumps(first))
        return
    for line in sys.stdin:
        samples, end = list[int](), time.perf_counter() + float(line)
        while not samples or time.perf_counter() < end:
            start = time.perf_counter_ns()
            step()
            samples.append(time.perf_counter_ns() - start)
        print(json.dumps({"samples_ns": samples}), flush=True)


if __name__ == "__main__":
    main()
