"""Tests of compiling: ONNX's own cases, published models, and what users do with them."""
