"""Builds the function that an ONNX graph describes.

`model` reads the file, `graph` walks its nodes, and `operators/` says what each computes. An
operator that isn't there is replaced by the function with which ONNX defines it.
"""
