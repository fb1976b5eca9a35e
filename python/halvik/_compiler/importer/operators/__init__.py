"""What each of ONNX's operators computes, by family. Importing this fills `node.OPERATORS`."""

from halvik._compiler.importer.operators import (  # noqa: F401
    attention,
    control,
    convolution,
    creation,
    detection,
    elementwise,
    fused,
    indexing,
    normalisation,
    pooling,
    products,
    quantisation,
    recurrent,
    reduction,
    resampling,
    shapes,
    signal,
)
