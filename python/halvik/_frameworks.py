"""`halvik.compile`: from a model in memory, of ONNX, PyTorch or JAX, to one that is loaded."""

import inspect
import os
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from halvik import _compile
from halvik._compile import Devices, Path, Settings, Shapes
from halvik._load import load
from halvik.system_api import BoundModule

_INSTALL = "install it with `pip install '.[compile]'` in a clone of Halvik"


def compile(
    model: Any,
    example_inputs: Any = None,
    *,
    device: Devices = None,
    shapes: Shapes = None,
    dynamic_shapes: Any = None,
    portable: bool | str | Sequence[str] = False,
    weights: Path | None = None,
    check: bool = True,
) -> BoundModule:
    """Compiles a model, checks it beside a reference, and loads it.

    Args:
      model: A `torch.nn.Module`, a JAX function, an `onnx.ModelProto`, or an ONNX or MLIR file.
      example_inputs: Its arguments: a tuple of them, a dict of them by name, or the only one.
        PyTorch and JAX need them to trace the model. The module is checked on them too.
      device: A device or its URI, or several, of which the module then runs on any. It is loaded
        on the first. By default, the best here.
      shapes: For ONNX, a shape for an input or a size for a named dimension, by name.
      dynamic_shapes: For PyTorch, the dimensions that may vary, as `torch.export` takes them.
        Otherwise every input has its example's shape.
      portable: Builds for any machine of the devices' kinds; or of the kinds named, among
        `"x86_64"` and `"gpu"`, or `"aarch64"` on such a machine.
      weights: An IRPA file to write the weights to, which the module then loads as parameters.
      check: Whether to run the module beside a reference, and refuse it if they disagree.
    """
    args, kwargs = _arguments(example_inputs)
    kinds = [portable] if isinstance(portable, str) else portable
    kinds = ["device"] * kinds if isinstance(kinds, bool) else list(kinds)
    settings = Settings(None, kinds, _compile.pins(shapes), weights is not None, weights, check)
    devices = _compile.target_devices(device)
    is_torch = _is_a(model, "torch.nn", "Module")
    if dynamic_shapes is not None and not is_torch:
        raise ValueError("`dynamic_shapes` is only for a PyTorch module")
    with tempfile.TemporaryDirectory(prefix="halvik-") as folder:
        path: Path = os.path.join(folder, "model")
        if isinstance(model, str | os.PathLike) or _is_a(model, "onnx", "ModelProto"):
            settings.inputs = _compile.examples([*((None, it) for it in args), *kwargs.items()])
            if isinstance(model, str | os.PathLike):
                path = model
            else:
                settings.name = "the model"
                _save_onnx(model, os.fspath(path))
        elif not callable(model):
            raise TypeError(
                "expected a PyTorch module, a JAX function, an ONNX model or a file, "
                f"found a {type(model).__name__}"
            )
        elif example_inputs is None:
            raise TypeError("a PyTorch module or a JAX function needs `example_inputs`")
        else:
            settings.name = getattr(model, "__name__", type(model).__name__)
            notice = threading.Timer(3, _compile.report, [f"{settings.name}: tracing (3 s)"])
            notice.start()
            try:
                if is_torch:
                    _export_torch(model, args, kwargs, dynamic_shapes, os.fspath(path), settings)
                else:
                    _export_jax(model, args, kwargs, os.fspath(path), settings)
            finally:
                notice.cancel()
        module = _compile.build(path, devices, settings)
    is_best = device is None and set(kinds) - {"device"}
    has_weights = weights is not None and os.path.exists(weights)
    return load(module, None if is_best else devices[0], weights if has_weights else None)


def _is_a(value: object, module: str, name: str) -> bool:
    """Without importing a framework that the program doesn't use."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _arguments(given: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(given, Mapping):
        return (), dict(given)
    return () if given is None else tuple(given) if isinstance(given, tuple | list) else (
        given,
    ), {}


def _save_onnx(model: Any, path: str) -> None:
    import onnx

    tensors = model.graph.initializer
    if any(it.data_location == it.EXTERNAL for it in tensors):
        raise ValueError("the model's weights are in other files, so give the path of its own")
    is_large = sum(np.prod(it.dims, dtype=np.int64) for it in tensors) > 2**27
    if is_large:
        # One message holds only 2 GB, and moving the weights out of it changes it.
        original, model = model, onnx.ModelProto()
        model.CopyFrom(original)
    onnx.save(model, path, "protobuf", save_as_external_data=is_large, location="weights")


def _bound(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    try:
        return inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"the model can't take these example inputs: {error}") from None


def _leaf_name(path: Sequence[Any], default: str) -> str:
    """`past.0.key`, from the keys of a tree."""
    fields = ("key", "name", "idx")
    keys = [next((getattr(it, f) for f in fields if hasattr(it, f)), it) for it in path]
    keys = keys if keys and isinstance(keys[0], str) else [default, *keys]
    return ".".join(map(str, keys))


def _export_torch(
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
        raise ImportError(f"PyTorch's exporter needs `onnxscript`; {_INSTALL}") from error

    def tensors(tree: Any, default: str) -> list[tuple[str, Any]]:
        leaves = trees.tree_flatten_with_path(tree)[0]
        return [(_leaf_name(at, default), it) for at, it in leaves if isinstance(it, torch.Tensor)]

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
    given = _bound(module.forward, args, kwargs)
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
    finally:
        for part, was_training in modes.items():
            part.training = was_training
    os.rename(f"{path}.onnx", path)
    settings.expected = _compile.examples((name, array(it)) for name, it in outputs)


def _export_jax(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], path: str, settings: Settings
) -> None:
    try:
        import jax
    except ImportError as error:
        raise TypeError("a function is traced with JAX, which is not installed") from error

    given = _bound(function, args, kwargs)
    parts = [jax.tree_util.tree_flatten_with_path({k: it}) for k, it in given.arguments.items()]
    inputs = [(_leaf_name(at, "input"), jax.numpy.asarray(it)) for p in parts for at, it in p[0]]
    for (name, array), (_, original) in zip(
        inputs, (it for p in parts for it in p[0]), strict=True
    ):
        if getattr(original, "dtype", None) == np.float64 and array.dtype != np.float64:
            raise ValueError(
                f"the example for `{name}` is float64, which JAX would compute as float32; give it "
                "as float32, or set `jax_enable_x64`"
            )

    def flat(*leaves: Any) -> Any:
        rest = iter(leaves)
        for _, tree in parts:
            given.arguments.update(tree.unflatten([next(rest) for _ in range(tree.num_leaves)]))
        return function(*given.args, **given.kwargs)

    traced, arrays = jax.jit(flat, keep_unused=True), [it for _, it in inputs]
    outputs = jax.tree_util.tree_flatten_with_path(traced(*arrays))[0]
    # For a TPU, JAX writes linear algebra out, where for a CPU it calls LAPACK.
    lowered = traced.trace(*arrays).lower(lowering_platforms=("tpu",))
    with open(path, "wb") as file:
        lowered.compiler_ir().operation.write_bytecode(file)
    settings.inputs = _compile.examples(inputs)
    settings.expected = _compile.examples((_leaf_name(at, "output"), it) for at, it in outputs)
