"""Between NumPy's arrays and the bytes of a tensor, by the rules that `hone` has for .npy files."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hone._errors import InvalidArgumentError, error_of

Array = NDArray[Any]

# How each of hone's dtypes travels.
STORED: dict[str, np.dtype[Any]] = {
    "f32": np.dtype("<f4"),
    "f16": np.dtype("<f2"),
    "bf16": np.dtype("<u2"),
    "qasymm8": np.dtype("u1"),
    "qasymm8_signed": np.dtype("i1"),
    "qs8": np.dtype("i1"),
    "qs16": np.dtype("<i2"),
    "bool": np.dtype("?"),
    "u8": np.dtype("u1"),
    "i8": np.dtype("i1"),
    "i32": np.dtype("<i4"),
    "i16": np.dtype("<i2"),
    "u16": np.dtype("<u2"),
    "u32": np.dtype("<u4"),
    "i64": np.dtype("<i8"),
    "u64": np.dtype("<u8"),
    "f64": np.dtype("<f8"),
}
# The dtype that means just what each of NumPy's does.
PLAIN = {held.name: name for name, held in STORED.items() if not name.startswith(("q", "bf"))}
# What it comes back as. NumPy has no bf16.
RETURNED = {**STORED, "bf16": STORED["f32"]}

_FLOATS = {"float32": "f32", "float16": "f16", "bfloat16": "bf16"}
_OTHER_NAMES = {"fp32": "f32", "fp16": "f16", "bfloat16": "bf16"}
_NARROW = {"uint8": "qasymm8", "int8": "qasymm8_signed", "int16": "qs16", "bool": "bool"}


def _is_bfloat16(dtype: np.dtype[Any]) -> bool:
    """Whether it is the type that the package ml_dtypes adds to NumPy."""
    return dtype.kind == "V" and dtype.name == "bfloat16"


class _Widened(np.ndarray[Any, Any]):
    """The values of a bf16 tensor of PyTorch's, as float32."""


def type_name(array: Array) -> str:
    return "bfloat16" if type(array) is _Widened else array.dtype.name


def is_torch(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def dtype_named(dtype: DTypeLike) -> str:
    """Takes hone's name for a dtype, or a NumPy float type that has one."""
    if isinstance(dtype, str) and dtype in STORED:
        return dtype
    if isinstance(dtype, str) and dtype in _OTHER_NAMES:
        return _OTHER_NAMES[dtype]
    try:
        return _FLOATS[np.dtype(dtype).name]
    except (KeyError, TypeError):
        raise InvalidArgumentError(
            f"dtype is {dtype!r}: choose one of {', '.join(STORED)}"
        ) from None


def as_array(name: str, value: Any) -> Array:
    if type(value) is _Widened:
        return value
    if is_torch(value):
        if str(value.dtype) == "torch.bfloat16":
            return np.asarray(value.detach().cpu().float()).view(_Widened)
        value = value.numpy(force=True)
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise InvalidArgumentError(f"{name} has masked elements; give them a value with filled()")
    array = np.asarray(value)
    if array.dtype.kind not in "biuf" and not _is_bfloat16(array.dtype):
        raise InvalidArgumentError(f"{name} holds {array.dtype.name}, and not real numbers")
    return array


def upload_dtype(array: Array, named: DTypeLike | None) -> str:
    """Anything rounds to a float type, and integers convert to plain ones. None is quantized."""
    held = type_name(array)
    if named is None:
        if implied := (_FLOATS | _NARROW).get(held, "f32" if array.itemsize >= 4 else None):
            return implied
        raise InvalidArgumentError(f"x holds {held}: convert it with dtype='f32'")
    dtype = dtype_named(named)
    both_plain = dtype[0] in "iu" and array.dtype.kind in "iu"
    if dtype not in _FLOATS.values() and not both_plain and held != STORED[dtype].name:
        raise InvalidArgumentError(f"x holds {held}, and dtype {dtype} needs {STORED[dtype].name}")
    return dtype


def is_stored_as(array: Array, dtype: str) -> bool:
    """Whether the array's memory is the tensor's bytes as it stands."""
    same = _is_bfloat16(array.dtype) if dtype == "bf16" else array.dtype == STORED[dtype]
    return same and array.flags.c_contiguous and array.flags.aligned


def _round_to_bf16(array: Array) -> Array:
    values = np.asarray(array, np.float32, order="C").reshape(-1)
    bits = values.view(np.uint32)
    rounded = bits >> 16 & 1
    rounded += 0x7FFF
    rounded += bits
    nan = np.isnan(values)
    rounded[nan] = bits[nan] | 0x400000
    rounded >>= 16
    return rounded.astype("<u2")


def to_bytes(array: Array, dtype: str) -> memoryview:
    """Row-major and little-endian, rounded to nearest even. It copies only if it must."""
    if not is_stored_as(array, dtype):
        with np.errstate(over="ignore", invalid="ignore"):
            stored = _round_to_bf16(array) if dtype == "bf16" else array.astype(STORED[dtype], "C")
        if dtype not in (*_FLOATS.values(), "f64") and not np.array_equal(stored, array):
            raise InvalidArgumentError(f"an array of {array.dtype.name} has values beyond {dtype}")
        array = stored
    return array.reshape(-1).view(np.uint8).data


def to_chunks(array: Array, dtype: str, chunk_bytes: int) -> Iterator[memoryview]:
    """The same bytes in pieces, so that no whole copy is made."""
    size = array.size * STORED[dtype].itemsize
    if size <= chunk_bytes:
        yield to_bytes(array, dtype)
    elif (rows := chunk_bytes // (size // len(array))) > 0:
        for start in range(0, len(array), rows):
            yield to_bytes(array[start : start + rows], dtype)
    else:
        for row in array:
            yield from to_chunks(row, dtype, chunk_bytes)


def check_out(out: Array, shape: tuple[int, ...], dtype: str) -> None:
    if not isinstance(out, np.ndarray) or not out.flags.writeable:
        raise InvalidArgumentError("out must be a NumPy array that can be written")
    if out.shape != shape:
        raise InvalidArgumentError(f"out has the shape {out.shape}, and the result has {shape}")
    if out.dtype.name != RETURNED[dtype].name and not (dtype == "bf16" and _is_bfloat16(out.dtype)):
        raise InvalidArgumentError(
            f"out holds {out.dtype.name}, and a result in {dtype} needs {RETURNED[dtype].name}"
        )


def from_chunks(
    chunks: Iterator[memoryview], shape: tuple[int, ...], dtype: str, out: Array | None
) -> Array:
    """The array that these bytes make, which is `out` if that is given and was checked."""
    direct = out is not None and out.dtype == RETURNED[dtype] and out.flags.c_contiguous
    array = out if direct and out is not None else np.empty(shape, RETURNED[dtype])
    rest = np.asarray(array).reshape(-1).view(np.uint8).data
    for chunk in chunks:
        size = len(chunk) * (2 if dtype == "bf16" else 1)
        if dtype == "bf16":
            bits = np.frombuffer(rest[:size], "<u4")
            np.left_shift(np.frombuffer(chunk, "<u2"), 16, out=bits, dtype=np.uint32)
        else:
            rest[:size] = chunk
        rest = rest[size:]
    if len(rest) > 0:
        raise error_of("DATA_LOSS", f"the daemon sent too few bytes for a tensor of {shape}")
    if out is None:
        return array
    if not direct:
        out[...] = array
    return out
