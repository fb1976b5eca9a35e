"""Builds a function from the StableHLO that JAX hands to the PJRT plugin.

Each part imports only those before it.

1. `syntax` reads the program. `arithmetic`, `complex_numbers` and `elementwise` compute an element.
2. `arrays` are its values, and `sharding` says which device has which part of one.
3. `interpreter` walks the program, and `operations/` has its rule for each operation.
"""
