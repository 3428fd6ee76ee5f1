"""Writes the T1 file that a call of `tune_kernel` stands for."""

import codecs
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hone._connection import read_file
from hone._elements import Array, is_torch
from hone._errors import InvalidArgumentError
from hone._kernel_files import KernelFiles, gather
from hone._kernel_tuner.tables import Parameters, condition, number

_FLOATS = {"float16": "half", "float32": "float", "float64": "double"}
_BLOCKS = ("block_size_x", "block_size_y", "block_size_z")


def _as_list(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _on_host(name: str, value: Any) -> Array:
    if is_torch(value):
        value = value.numpy(force=True)
    elif hasattr(value, "__cuda_array_interface__"):
        value = value.get()
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.hasobject:
        raise InvalidArgumentError(
            f"{name} is a {type(value).__name__}; give an array, or a scalar such as numpy.int32(n)"
        )
    return np.asarray(value, value.dtype.newbyteorder("="))


@dataclass
class Spec:
    name: str
    parameters: Parameters
    kernel: dict[str, Any] = field(default_factory=dict)
    conditions: list[str] = field(default_factory=list)
    files: dict[Path, bytes] = field(default_factory=dict)

    def _path(self, suffix: str) -> Path:
        """In the working folder, from which includes are then found."""
        return Path.cwd() / (re.sub(r"<.*|.*:", "", self.name) + suffix)

    def set_source(self, source: Any, lang: str | None, defines: Any, options: Any) -> None:
        source, *others = _as_list(source) or [None]
        if others or not isinstance(source, str | os.PathLike):
            raise InvalidArgumentError("kernel_source must be one string of code, or one file")
        if (
            isinstance(source, str)
            and re.search(r"[\n(){};]", source)
            and not os.path.isfile(source)
        ):
            path, text = self._path(".source"), source.encode()
        else:
            path, text = Path(source).resolve(), read_file(source)
        lines = []
        for name, value in (defines or {}).items():
            if callable(value):
                raise InvalidArgumentError(f"defines has a function for {name}; give a string")
            if name not in self.parameters:
                lines.append(f"#define {name} {value}\n")
            elif value != name:
                raise InvalidArgumentError(f"defines would change the parameter {name}; rename one")
        if lines:
            text = "".join([*lines, "#line 1\n"]).encode() + text.removeprefix(codecs.BOM_UTF8)
        self.files[path] = text
        is_cuda = (
            lang.upper() in ("CUDA", "CUPY", "NVCUDA", "PYCUDA") if lang else b"__global__" in text
        )
        self.kernel |= {
            "Language": "CUDA" if is_cuda else lang or "OpenCL",
            "KernelName": self.name,
            "KernelFile": str(path),
            "CompilerOptions": _as_list(options),
        }

    def restrict(self, restrictions: Any) -> None:
        self.conditions += [condition(x, self.parameters) for x in _as_list(restrictions)]

    def set_launch(self, size: Any, divisors: list[Any], block_names: Any, shared: Any) -> None:
        blocks = [*_as_list(block_names), *_BLOCKS[len(_as_list(block_names)) :]]
        if callable(size):
            sizes: list[Any] = [lambda p, i=i: [*_as_list(size(p)), 1, 1][i] for i in range(3)]
        else:
            sizes = _as_list(size)
        is_fixed = all(isinstance(x, int | np.integer) for x in sizes)
        if not 1 <= len(sizes) <= 3:
            raise InvalidArgumentError(f"problem_size is {size!r}; give one to three sizes")
        local, groups = {}, {}
        for axis, total, divisor, block in zip(
            "XYZ", [*sizes, 1, 1], divisors, blocks, strict=False
        ):
            has_block = block in self.parameters
            local[axis] = block if has_block else "256" if axis == "X" else "1"
            if not has_block and block not in _BLOCKS:
                self.kernel["CompilerOptions"].append(f"-D{block}={local[axis]}")
            factors = _as_list(block if has_block else 1) if divisor is None else _as_list(divisor)
            product = " * ".join(["1", *(number(x, self.parameters) for x in factors)])
            groups[axis] = f"-(-{number(total, self.parameters)} // ({product}))"
        self.kernel |= {
            "ProblemSize": [int(x) for x in sizes] if is_fixed else [1],
            "GlobalSizeType": "CUDA",
            "GlobalSize": groups,
            "LocalSize": local,
            "SharedMemory": number((shared or {}).get("size", 0), self.parameters),
        }

    def _data(self, name: str, array: Array) -> dict[str, Any]:
        path = self._path(f".{name}.bin")
        self.files[path] = array.tobytes("A")
        return {"Name": name, "FillType": "BinaryRaw", "DataSource": path.name}

    def _argument(self, name: str, value: Any, place: str) -> dict[str, Any]:
        array = _on_host(name, value)
        if array.dtype.kind == "c":
            held = _FLOATS[array.real.dtype.name] + "2"
        elif array.dtype.kind in "biuf":
            held = _FLOATS.get(array.dtype.name, array.dtype.name)
        else:
            held = "custom"
        described = {"Type": held, "TypeSize": array.itemsize, "MemoryType": place}
        return self._data(name, array) | described

    def set_arguments(self, values: list[Any], constants: Any, answer: Any, atol: float) -> None:
        self.kernel["Arguments"] = [
            self._argument(f"arg{i}", x, "Scalar" if isinstance(x, np.generic) else "Vector")
            for i, x in enumerate(values)
        ] + [self._argument(name, x, "Symbol") for name, x in (constants or {}).items()]
        if answer is not None and len(answer) != len(values):
            raise InvalidArgumentError(
                "answer needs an item for each argument, None where it has none"
            )
        self.kernel["OutputsVary"] = answer is not None
        references = self.kernel["ReferenceArguments"] = []
        for i, expected in enumerate(answer or []):
            if expected is None or isinstance(values[i], np.generic):
                continue
            dtype = _on_host(f"arg{i}", values[i]).dtype
            data = self._data(f"answer{i}", _on_host(f"answer[{i}]", expected).astype(dtype))
            check = {"ValidationMethod": "AllClose", "ValidationThreshold": float(atol)}
            references.append({**data, **check, "TargetName": f"arg{i}"})

    def gathered(self) -> KernelFiles:
        space = {
            "TuningParameters": [
                {"Name": x, "Values": repr(y)} for x, y in self.parameters.items()
            ],
            "Conditions": [{"Expression": text} for text in self.conditions],
        }
        text = json.dumps({"ConfigurationSpace": space, "KernelSpecification": self.kernel})
        return gather(self._path(".json"), {**self.files, self._path(".json"): text.encode()})
