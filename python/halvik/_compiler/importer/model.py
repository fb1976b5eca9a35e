"""Reads an ONNX file, and the files of weights beside it."""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from halvik._compiler.errors import InvalidError, UnsupportedError, brief
from halvik._compiler.program import dtypes
from halvik._compiler.program.dtypes import DType

OLDEST_OPSET = 7
"""Older operators broadcast by other rules, so a model of them is upgraded first."""
RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}


def element_type(code: int) -> DType:
    if code not in onnx.helper.get_all_tensor_dtypes():
        raise UnsupportedError(f"tensors of the element type {code} are not supported")
    return dtypes.of_numpy(onnx.helper.tensor_dtype_to_np_dtype(code))


def opsets_of(owner: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {domain_of(it.domain): it.version for it in owner.opset_import}


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


class Model:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.proto = onnx.load(path, format="protobuf", load_external_data=False)
        except DecodeError as error:
            raise InvalidError("it is not a whole ONNX model; the file may be cut off") from error
        if not self.proto.graph.output:
            raise InvalidError("it has no graph with outputs; the file may be empty or cut off")
        opset, newest = opsets_of(self.proto).get("", OLDEST_OPSET), onnx.defs.onnx_opset_version()
        if opset > newest:
            raise UnsupportedError(
                f"its opset is {opset}, and the newest that is known is {newest}"
            )
        self.is_upgraded = opset < OLDEST_OPSET
        if self.is_upgraded:
            try:
                self.proto = onnx.version_converter.convert_version(self.proto, OLDEST_OPSET + 1)
            except (RuntimeError, onnx.version_converter.ConvertError) as error:
                raise UnsupportedError(
                    f"it can't be upgraded from opset {opset}: {brief(error)}"
                ) from error

    @functools.cached_property
    def functions(self) -> dict[tuple[str, str, str], onnx.FunctionProto]:
        """Its own, by domain, name and overload."""
        return {(domain_of(it.domain), it.name, it.overload): it for it in self.proto.functions}

    def nodes(self) -> Iterator[onnx.NodeProto]:
        """Every node, in subgraphs and functions too."""
        pending = [*self.proto.graph.node, *(it for f in self.proto.functions for it in f.node)]
        while pending:
            yield (node := pending.pop())
            pending += [it for graph in subgraphs(node) for it in graph.node]

    def tensors(self) -> Iterator[onnx.TensorProto]:
        yield from self.proto.graph.initializer
        for node in self.nodes():
            yield from (it.t for it in node.attribute if it.HasField("t"))
            yield from (it for graph in subgraphs(node) for it in graph.initializer)

    def external_files(self) -> list[str]:
        """The files that hold its weights, from its own folder."""
        tensors = (it for it in self.tensors() if it.data_location == it.EXTERNAL)
        return sorted({self._locate(it)[0] for it in tensors})

    def follow_links(self) -> bool:
        """Names each file of weights from where the links lead, which other readers may not follow.

        Says whether any was a link.
        """
        tensors = [it for it in self.tensors() if it.data_location == it.EXTERNAL]
        paths = [self.path.parent / self._locate(it)[0] for it in tensors]
        if not any(it.is_symlink() for it in paths):
            return False
        home = Path(os.path.commonpath([it.resolve().parent for it in paths]))
        for tensor, path in zip(tensors, paths, strict=True):
            for field in (it for it in tensor.external_data if it.key == "location"):
                field.value = path.resolve().relative_to(home).as_posix()
        self.path = home / self.path.name
        return True

    def _locate(self, tensor: onnx.TensorProto) -> tuple[str, int]:
        fields = {it.key: it.value for it in tensor.external_data}
        written = PureWindowsPath(fields.get("location", ""))
        path = self.path.parent / written.as_posix()
        # A hub's cache links each of a model's files into one other folder.
        homes = (self.path.parent.resolve(), self.path.resolve().parent)
        is_plain = not written.anchor and ".." not in written.parts
        if not (is_plain and any(path.resolve().is_relative_to(it) for it in homes)):
            raise InvalidError(f"its weights are in `{written}`, which is outside its folder")
        if not path.is_file():
            raise InvalidError(f"its weights are in {path}, and there is no such file")
        return written.as_posix(), int(fields.get("offset") or 0)

    def array(self, tensor: onnx.TensorProto) -> NDArray[Any]:
        """A tensor's elements. Those in another file are mapped, and not read."""
        dtype, shape = element_type(tensor.data_type), tuple(tensor.dims)
        if tensor.data_location == tensor.EXTERNAL:
            name, offset = self._locate(tensor)
            path, size = self.path.parent / name, math.prod(shape) * dtype.numpy.itemsize
            is_packed = dtype.bits in (2, 4)
            size = -(-size * dtype.bits // 8) if is_packed else size
            if not 0 <= offset <= path.stat().st_size - size:
                raise InvalidError(f"{path} is too short for `{tensor.name}`; it may be cut off")
            data = np.memmap(path, np.uint8, "r", offset, size) if size else np.zeros(0, np.uint8)
            if not is_packed:
                return np.asarray(data).view(dtype.numpy).reshape(shape)
            tensor = onnx.TensorProto(dims=shape, data_type=tensor.data_type, raw_data=bytes(data))
        try:
            return np.asarray(onnx.numpy_helper.to_array(tensor))
        except ValueError as error:
            raise InvalidError(f"the tensor `{tensor.name}` is damaged: {brief(error)}") from error

    def dense(self, sparse: onnx.SparseTensorProto) -> NDArray[Any]:
        values, indices = self.array(sparse.values), self.array(sparse.indices)
        array = np.zeros(tuple(sparse.dims), values.dtype)
        array.flat[
            indices if indices.ndim == 1 else np.ravel_multi_index(indices.T, array.shape)
        ] = values
        return array
