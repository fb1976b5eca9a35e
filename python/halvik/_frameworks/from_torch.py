"""Writes a PyTorch module as an ONNX file, and notes its answers for the examples."""

import inspect
import os
import warnings
from typing import Any

import numpy as np

from halvik import _compile
from halvik._compile import Settings
from halvik._frameworks.arguments import bound, leaf_name


def export(
    module: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    dynamic_shapes: Any,
    path: str,
    settings: Settings,
) -> None:
    import torch
    from torch.utils import _pytree as trees

    try:
        import onnxscript  # noqa: F401
    except ImportError as error:
        raise ImportError(
            "PyTorch's exporter needs `onnxscript`, which Halvik's extra `compile` installs"
        ) from error

    def tensors(tree: Any, default: str) -> list[tuple[str, Any]]:
        leaves = trees.tree_flatten_with_path(tree)[0]
        return [(leaf_name(at, default), it) for at, it in leaves if isinstance(it, torch.Tensor)]

    def array(tensor: Any) -> Any:
        tensor = tensor.detach().cpu()
        if tensor.dtype is not torch.bfloat16:
            return tensor.numpy().copy()
        import ml_dtypes

        return tensor.float().numpy().astype(ml_dtypes.bfloat16)

    def own(value: Any) -> Any:
        # The exporter takes a tensor that is passed twice for one input.
        is_array = isinstance(value, np.ndarray | torch.Tensor)
        return torch.asarray(value, copy=True, requires_grad=False) if is_array else value

    args, kwargs = trees.tree_map(own, (args, kwargs))
    given = bound(module.forward, args, kwargs)
    args, kwargs = given.args, given.kwargs
    positional = inspect.signature(module.forward).bind_partial(*args).arguments
    inputs = tensors({**positional, **kwargs}, "input")
    settings.inputs = _compile.examples((name, array(it)) for name, it in inputs)
    modes = {it: it.training for it in module.modules()}
    try:
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            copies = trees.tree_map(own, (args, kwargs))
            outputs = tensors(module.eval()(*copies[0], **copies[1]), "output")
            names = [name for name, _ in inputs]
            torch.onnx.export(
                module,
                args,
                kwargs=kwargs,
                input_names=names,
                output_names=[f"{name}.new" if name in names else name for name, _ in outputs],
                dynamic_shapes=dynamic_shapes,
                dynamo=True,
                verbose=False,
            ).save(f"{path}.onnx", external_data=True)
    except torch.onnx.OnnxExporterError as error:
        # Its own message runs to pages.
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:400]
        raise ValueError(f"{settings.name}: PyTorch can't export it: {cause}") from error
    finally:
        for part, was_training in modes.items():
            part.training = was_training
    os.rename(f"{path}.onnx", path)
    settings.expected = _compile.examples((name, array(it)) for name, it in outputs)
