"""The half of compiling that needs Python. `crates/compile` runs it as a child process.

Each part imports only those before it.

1. `program/` builds a function of tensors, and writes it as MLIR. It knows nothing of ONNX.
2. `importer/` builds that function from an ONNX graph, and `hlo/` from JAX's StableHLO.
3. `check/` runs a new module beside a reference.
4. `steps` are what `__main__` does on request.
"""
