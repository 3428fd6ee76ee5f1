"""Other libraries' tensors, whose memory hone uses in place through DLPack."""

import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from hone import _native
from hone._elements import is_torch
from hone._errors import InvalidArgumentError

GPU_ALIGNMENT = 16

# DLPack's numbers.
_DEVICES = {1: "cpu", 2: "cuda:{}", 3: "cpu", 13: "cuda:{}"}
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat"}
_BOOL = 6
_DEFAULT_STREAM = 1


@dataclass
class Borrowed:
    tensor: Any
    capsule: object  # keeps the memory
    address: int
    dtype: str  # as NumPy would call it
    shape: tuple[int, ...]
    device: str
    size: int  # in bytes
    is_usable: bool  # dense, row-major and aligned


def is_foreign(value: Any) -> bool:
    return not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__")


def device_of(name: str, value: Any) -> str:
    if not is_foreign(value):
        return "cpu"
    kind, index = value.__dlpack_device__()
    if kind not in _DEVICES:
        raise InvalidArgumentError(f"{name} is neither on the CPU nor on a CUDA device")
    return _DEVICES[kind].format(index)


def library_of(tensor: Any) -> Any:
    """PyTorch or CuPy if the tensor is theirs, since hone knows how to allocate in those."""
    if is_torch(tensor):
        return sys.modules["torch"]
    cupy = sys.modules.get("cupy")
    return cupy if cupy and isinstance(tensor, cupy.ndarray) else None


def current_stream(tensor: Any) -> int:
    """Of a tensor on a GPU."""
    if (library := library_of(tensor)) is None:
        return 0
    if is_torch(tensor):
        return int(library.cuda.current_stream(tensor.device).cuda_stream)
    return int(library.cuda.get_current_stream(tensor.device.id).ptr)


def empty_beside(tensor: Any, shape: tuple[int, ...], dtype: str) -> Any:
    library = library_of(tensor)
    if is_torch(tensor):
        return tensor.new_empty(shape, dtype=getattr(library, dtype))
    with tensor.device:
        return library.empty(shape, dtype)


def is_dense(shape: tuple[int, ...], strides: tuple[int, ...] | None) -> bool:
    if strides is None or 0 in shape:
        return True
    return all(size == 1 or strides[i] == math.prod(shape[i + 1 :]) for i, size in enumerate(shape))


def borrow(name: str, tensor: Any, stream: int = 0) -> Borrowed:
    """On a GPU, the tensor's library orders its own work before what follows on `stream`."""
    device = device_of(name, tensor)
    if is_torch(tensor):
        tensor = tensor.detach().resolve_neg()
    capsule = tensor.__dlpack__(stream=None if device == "cpu" else stream or _DEFAULT_STREAM)
    address, kind, bits, shape, strides = _native.module().describe(capsule)
    if kind not in _KINDS and kind != _BOOL:
        raise InvalidArgumentError(f"{name} holds {tensor.dtype}, which hone cannot read")
    dtype = "bool" if kind == _BOOL else f"{_KINDS[kind]}{bits}"
    alignment = bits // 8 if device == "cpu" else GPU_ALIGNMENT
    is_usable = address % alignment == 0 and is_dense(shape, strides)
    size = math.prod(shape) * bits // 8
    return Borrowed(tensor, capsule, address, dtype, shape, device, size, is_usable)


def usable_as(name: str, x: Borrowed, dtype: str, stream: int) -> Borrowed:
    """The tensor itself if it can be, and otherwise its library's copy."""
    if x.is_usable and x.dtype == dtype:
        return x
    if library_of(x.tensor) is None:
        raise InvalidArgumentError(
            f"{name} must hold {dtype}, densely in row-major order, "
            f"at an address that is a multiple of {GPU_ALIGNMENT}"
        )
    copy = empty_beside(x.tensor, x.shape, dtype)
    copy[...] = x.tensor
    if x.dtype != dtype and "int" in dtype and all(x.shape):
        before, after = ((int(y.min()), int(y.max())) for y in (x.tensor, copy))
        if before != after:
            raise InvalidArgumentError(f"{name} has values beyond {dtype}")
    return borrow(name, copy, stream)
