"""The interpreter's rules, which importing this registers."""

from halvik._compiler.hlo.operations import (  # noqa: F401
    collectives,
    control,
    custom_calls,
    indexing,
    products,
    random_bits,
    reductions,
    shapes,
    sorting,
    windows,
)
