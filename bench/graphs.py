"""The benchmark's networks as ONNX models with published weights, each with seeded inputs."""

from typing import Any

import numpy as np
import onnx
import onnx.parser
import safetensors.numpy
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

Network = tuple[onnx.ModelProto, dict[str, NDArray[Any]]]


def minilm(rng: np.random.Generator) -> Network:
    """One sentence of 32 tokens. The shapes stay dynamic, as they are published."""
    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    tokens = rng.integers(2000, 30000, size=(1, 32), dtype=np.int64)
    return model, {
        "input_ids": tokens,
        "attention_mask": np.full_like(tokens, 1),
        "token_type_ids": np.full_like(tokens, 0),
    }


def resnet18(rng: np.random.Generator) -> Network:
    """One 224x224 image. Only weights are published, so the graph is written out as ONNX text."""
    checkpoint = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    weights = {
        name.replace(".", "_"): values
        for name, values in safetensors.numpy.load_file(checkpoint).items()
        if not name.endswith("num_batches_tracked")
    }

    def unit(result: str, source: str, conv: str, norm: str, step: int = 1) -> str:
        size = weights[f"{conv}_weight"].shape[2]
        pad = (size - 1) // 2
        return f"""
            {conv} = Conv <kernel_shape = [{size}, {size}], strides = [{step}, {step}],
                           pads = [{pad}, {pad}, {pad}, {pad}]> ({source}, {conv}_weight)
            {result} = BatchNormalization({conv}, {norm}_weight, {norm}_bias,
                                          {norm}_running_mean, {norm}_running_var)
        """

    text = unit("stem", "pixels", "conv1", "bn1", step=2)
    text += """
        active = Relu(stem)
        pooled = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (active)
    """
    source = "pooled"
    for block in sorted({name[: len("layer1_0")] for name in weights if name.startswith("layer")}):
        # A block that halves the image has a projection on its shortcut.
        halves = f"{block}_downsample_0_weight" in weights
        shortcut = f"{block}_shortcut" if halves else source
        if halves:
            text += unit(shortcut, source, f"{block}_downsample_0", f"{block}_downsample_1", 2)
        text += unit(f"{block}_a", source, f"{block}_conv1", f"{block}_bn1", 2 if halves else 1)
        text += f"{block}_b = Relu({block}_a)"
        text += unit(f"{block}_c", f"{block}_b", f"{block}_conv2", f"{block}_bn2")
        text += f"{block}_d = Add({shortcut}, {block}_c)\n{block} = Relu({block}_d)"
        source = block

    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        main (float[1, 3, 224, 224] pixels) => (float[1, 1000] scores) {{
            {text}
            means = GlobalAveragePool({source})
            features = Flatten(means)
            scores = Gemm <transB = 1> (features, fc_weight, fc_bias)
        }}
    """)
    for name in sorted(weights):
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights[name], name))
    return model, {"pixels": rng.standard_normal((1, 3, 224, 224), dtype=np.float32)}
