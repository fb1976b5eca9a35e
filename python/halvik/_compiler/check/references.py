"""Other implementations of ONNX: ONNX Runtime, and the evaluator in the `onnx` package."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import onnx

from halvik._compiler.check.samples import Sample
from halvik._compiler.importer.model import RANDOM, Model

Reference = Callable[[Sample], list[Any]]
_SMALL_BYTES = 1 << 22
"""The evaluator is too slow to give a second opinion on a larger model."""
_QUANTISED = ("Quantize", "QLinear", "QGemm", "QAttention", "Integer", "NBits")


def is_coarse(model: Model) -> bool:
    """Whether any of its values are rounded to 16 bits or fewer."""
    kinds = onnx.TensorProto
    narrow = {kinds.FLOAT16, kinds.BFLOAT16, *range(kinds.FLOAT8E4M3FN, kinds.UINT4)}
    types = {it.data_type for it in model.tensors()}
    types |= {it.type.tensor_type.elem_type for it in model.proto.graph.input}
    for node in model.nodes():
        types |= {it.i for it in node.attribute if it.name == "to"}
        if any(it in node.op_type for it in _QUANTISED):
            return True
    return not types.isdisjoint(narrow)


def _silence(model: Model) -> bool:
    """Makes each random operator give its mean, as ours do in a check. Says whether it has any."""
    nodes = [it for it in model.nodes() if it.op_type in RANDOM]
    for node in nodes:
        given = {it.name: it for it in node.attribute}
        low, high = (given[it].f if it in given else at for at, it in enumerate(("low", "high")))
        is_normal = "Normal" in node.op_type
        new = {"scale": 1e-30} if is_normal else dict.fromkeys(("low", "high"), (low + high) / 2)
        for name, value in new.items():
            (given.get(name) or node.attribute.add()).CopyFrom(
                onnx.helper.make_attribute(name, value)
            )
    return bool(nodes)


def _runtime(model: Model, is_changed: bool) -> Reference:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_cpu_mem_arena = False
    settings = {
        "session.intra_op.allow_spinning": "0",
        "session.disable_prepacking": "1",
        # Without it, products of bytes saturate on processors that lack VNNI.
        "session.x64quantprecision": "1",
    }
    has_files = bool(model.external_files())
    if is_changed and has_files:
        settings["session.model_external_initializers_file_folder_path"] = str(model.path.parent)
    for setting in settings.items():
        options.add_session_config_entry(*setting)
    source = model.path if has_files and not is_changed else model.proto.SerializeToString()
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    return lambda sample: list(session.run(None, sample))


def _evaluator(model: Model) -> Reference:
    from onnx.reference import ReferenceEvaluator

    whole = onnx.ModelProto()
    whole.CopyFrom(model.proto)
    onnx.load_external_data_for_model(whole, str(model.path.parent))
    return functools.partial(ReferenceEvaluator(whole).run, None)


class References:
    """The evaluator stands in where ONNX Runtime lacks an operator, a type or an opset."""

    def __init__(self, model: Model) -> None:
        is_changed = _silence(model) | model.follow_links() | model.is_upgraded
        self._is_small = model.proto.ByteSize() < _SMALL_BYTES and not model.external_files()
        self._makers = {
            "ONNX Runtime": functools.cache(lambda: _or_error(lambda: _runtime(model, is_changed))),
            "ONNX's evaluator": functools.cache(lambda: _or_error(lambda: _evaluator(model))),
        }

    def opinions(self, sample: Sample) -> Iterator[tuple[str, list[Any] | Exception]]:
        """Each one's name, and its results or its error."""
        for name, make in self._makers.items():
            run = make()
            yield (
                name,
                run if isinstance(run, Exception) else _or_error(functools.partial(run, sample)),
            )
            is_small = self._is_small and sum(it.nbytes for it in sample.values()) < _SMALL_BYTES
            is_narrow = any(
                it.dtype.kind not in "fiub" or "float8" in it.dtype.name for it in sample.values()
            )
            if not (isinstance(run, Exception) or is_small or is_narrow):
                return


def _or_error(work: Callable[[], Any]) -> Any:
    try:
        return work()
    except Exception as error:
        return error
