"""Writes small ONNX models, and holds results to ONNX Runtime's."""

import numpy as np
import onnx
import onnxruntime

CHANCE = np.random.default_rng(16)


def floats(*shape):
    return CHANCE.standard_normal(shape).astype(np.float32)


def parse(text, opset=18, **weights):
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(header + text)
    arrays = (onnx.numpy_helper.from_array(np.asarray(it), name) for name, it in weights.items())
    model.graph.initializer.extend(arrays)
    for number, node in enumerate(model.graph.node):
        node.name = f"n{number}"
    return model


def one_node(op, inputs, outputs=1, constants=(), opset=21, **attributes):
    """`inputs` has an array, or None, by name. Each input's first dimension is left free."""
    domain, _, op = op.rpartition(".")
    names = [name if it is not None else "" for name, it in inputs.items()]
    results = [f"y{it}" for it in range(outputs)]
    graph = onnx.GraphProto(name="main", output=[onnx.ValueInfoProto(name=it) for it in results])
    graph.node.append(onnx.helper.make_node(op, names, results, domain=domain, **attributes))
    for name, it in inputs.items():
        if name in constants:
            graph.initializer.append(onnx.numpy_helper.from_array(it, name))
        elif it is not None:
            code = onnx.helper.np_dtype_to_tensor_dtype(it.dtype)
            shape = [None, *it.shape[1:]][: it.ndim]
            graph.input.append(onnx.helper.make_tensor_value_info(name, code, shape))
    opsets = [onnx.helper.make_opsetid(*it) for it in (("", opset), ("com.microsoft", 1))]
    feeds = {it.name: inputs[it.name] for it in graph.input}
    return onnx.helper.make_model(graph, ir_version=10, opset_imports=opsets), feeds


def save(model, folder, name="model.onnx", **options):
    onnx.save(model, folder / name, **options)
    return folder / name


def assert_as_onnx_runtime(found, model, inputs, tolerance=1e-4):
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    expected = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    for a, b in zip(found if isinstance(found, tuple) else [found], expected, strict=True):
        np.testing.assert_allclose(np.asarray(a), b, tolerance, tolerance, strict=True)
