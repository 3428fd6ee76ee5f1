"""Inputs with which a model can be run at given sizes."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx

from hone._onnx.structure import Refused
from hone._onnx.values import dim_name, is_fixed, open_dims

Feed = dict[str, Any]

# The sum that ONNX Runtime's own exporter leaves unsaid.
_SUMS = {"total_sequence_length": "past_sequence_length + sequence_length"}


def worked_out(name: str, dims: Mapping[str, int]) -> int | None:
    """The size of a dimension whose name is a sum of others, such as `past + 1`."""
    terms = [term.strip() for term in _SUMS.get(name, name).split("+")]
    sizes = [int(x) if re.fullmatch("[0-9]{1,15}", x) else dims.get(x) for x in terms]
    return None if len(terms) < 2 or None in sizes else sum(filter(None, sizes))


def _shape(info: onnx.ValueInfoProto, sizes: Mapping[str, int]) -> list[int]:
    if not info.type.HasField("tensor_type"):
        raise Refused(f"its input {info.name} is not a tensor, and hone-onnx feeds only those")
    if not info.type.tensor_type.HasField("shape"):
        raise Refused(f"its input {info.name} has no declared shape; give --input {info.name}=FILE")
    return [
        dim.dim_value if is_fixed(dim) else sizes[dim_name(info.name, axis, dim)]
        for axis, dim in enumerate(info.type.tensor_type.shape.dim)
    ]


def _open_sizes(infos: list[onnx.ValueInfoProto], dims: Mapping[str, int]) -> dict[str, int]:
    sizes = {x: dims.get(x, worked_out(x, dims)) for info in infos for x in open_dims(info)}
    if missing := [name for name, size in sizes.items() if size is None]:
        asked = [name for name in missing if "+" not in _SUMS.get(name, name)] or missing
        raise Refused("its inputs need sizes; give " + " ".join(f"--dim '{x}=N'" for x in asked))
    return {name: size or 0 for name, size in sizes.items()}


def _check_sizes(info: onnx.ValueInfoProto, shape: list[int], dims: Mapping[str, int]) -> None:
    for axis, (dim, size) in enumerate(zip(info.type.tensor_type.shape.dim, shape, strict=False)):
        if dims.get(name := dim_name(info.name, axis, dim), size) != size:
            raise Refused(f"--input {info.name} has {name}={size}, and --dim says {dims[name]}")


def _values(name: str, shape: list[int], dtype: Any, random: np.random.Generator) -> Any:
    """Ones suit most integers: they hide nothing in a mask, and are in range as an index."""
    if np.issubdtype(dtype, np.floating) and "mask" not in name:
        return random.standard_normal(shape, np.float32).astype(dtype)
    if name.endswith("input_ids"):
        return random.integers(1, 20, shape, dtype)
    return np.zeros(shape, dtype) if name == "token_type_ids" else np.ones(shape, dtype)


def feed_for(model: onnx.ModelProto, dims: Mapping[str, int], given: Feed) -> Feed:
    random, feed = np.random.default_rng(0), dict(given)
    for info in model.graph.input:
        if info.name in given:
            _check_sizes(info, given[info.name].shape, dims)
    supplied = {*given, *(tensor.name for tensor in model.graph.initializer)}
    infos = [info for info in model.graph.input if info.name not in supplied]
    sizes = _open_sizes(infos, dims)
    for info in infos:
        shape = _shape(info, sizes)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
        try:
            feed[info.name] = _values(info.name, shape, dtype, random)
        except (MemoryError, ValueError):
            raise Refused(f"its input {info.name} would not fit in memory: {shape}") from None
    return feed
