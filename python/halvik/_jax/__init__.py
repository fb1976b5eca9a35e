"""Registers the PJRT plugin with JAX, which calls `initialize` as it first looks for devices.

Every JAX program on the machine runs this. So whatever may fail with another release of JAX waits
until JAX makes the client, whose error it reports only to a program that asks for Halvik.
"""

from typing import Any

PLATFORM = "halvik"
_PRIORITY = -100
"""Below that of JAX's CPU, so that Halvik is the default only when it is named."""


def initialize() -> None:
    import jax
    from jax._src import xla_bridge

    named = (jax.config.jax_platforms or "").split(",")
    if PLATFORM in named and "cpu" not in named:
        # JAX reads and writes DLPack through its CPU back end, which it keeps beside a TPU too.
        jax.config.update("jax_platforms", ",".join([*named, "cpu"]))

    def make_client() -> Any:
        from halvik._jax import backend

        return backend.make_client(PLATFORM in (*named, jax.config.read("jax_platform_name")))

    xla_bridge.register_backend_factory(PLATFORM, make_client, priority=_PRIORITY)
