"""States a problem of the operator `kernel`, and sends the daemon what that needs."""

import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hone._connection import file_label
from hone._elements import PLAIN, as_array, to_bytes
from hone._errors import InvalidArgumentError
from hone._kernel_files import KernelFiles, gather, looks_like_spec, path_from
from hone._link import Link
from hone._protocol import Message, message

# The option that holds the names of a call's operands, which no declaration gives.
INPUTS = "_inputs"

_PATH = re.compile(r"/|\.json$", re.IGNORECASE)


def tensor_of(name: str, value: Any, dtype: str | None = None) -> Message:
    """Its elements are in the message, by default in their own type."""
    array = as_array(name, value)
    dtype = dtype or PLAIN.get(array.dtype.name, "f32")
    tensor = message("Tensor", name=name, dtype=dtype, shape=array.shape)
    tensor.data = bytes(to_bytes(array, dtype))
    return tensor


def _send(link: Link, spec: KernelFiles | str, **data: list[Message]) -> str:
    request = message("SendKernelRequest", **data)
    request.spec = file_label(spec.spec if isinstance(spec, KernelFiles) else spec)
    if isinstance(spec, KernelFiles):
        request.source = file_label(spec.source or "")
        request.files.update({file_label(path): text for path, text in spec.contents.items()})
    return str(link.ask_with("SendKernel", request).id)


def _named(option: str, given: Any) -> dict[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise InvalidArgumentError(f"{option} is {given!r}; give a dict by the arguments' names")
    return {str(name): value for name, value in (given or {}).items()}


def _number(value: Any) -> str | None:
    """As an expression; None for what is to go as an array."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and math.isinf(value):
        return "1e999" if value > 0 else "-1e999"
    return repr(value) if isinstance(value, int | float) else None


def state_kernel(
    link: Link, values: tuple[Any, ...], options: dict[str, Any], has_inputs: bool
) -> tuple[Any, ...]:
    """Leaves attributes in `options`. If the call `has_inputs`, it returns those: arg's arrays."""
    spec, *others = *values, *filter(None, [options.pop("spec", None)]), None
    if spec is None or len(others) > 1 or not isinstance(spec, str | os.PathLike | KernelFiles):
        raise InvalidArgumentError("kernel takes one T1 file or name, and its data as arg={...}")
    if isinstance(spec, os.PathLike) or (isinstance(spec, str) and _PATH.search(spec)):
        spec = gather(spec)

    given, expected = (_named(name, options.pop(name, None)) for name in ("arg", "expect"))
    numbers = {name: text for name, value in given.items() if (text := _number(value))}
    arrays = {name: value for name, value in given.items() if name not in numbers}
    inputs = arrays if has_inputs and not expected else {}
    options["spec"] = file_label(spec.spec if isinstance(spec, KernelFiles) else spec)
    options["arg"] = ",".join(f"{name}={text}" for name, text in numbers.items())
    options[INPUTS] = tuple(inputs)
    if isinstance(spec, KernelFiles) or expected or len(inputs) < len(arrays):
        options["source"] = _send(
            link,
            spec,
            arguments=[tensor_of(*pair) for pair in arrays.items() if not inputs],
            expected=[tensor_of(*pair) for pair in expected.items()],
        )
    return tuple(inputs.values())


def send_kernels_of(link: Link, sweep: Message, folder: Path) -> None:
    """Sends each T1 file that a cell names, from `folder` or else from the working one."""
    cells = re.split(r'[,;|\t"\r\n]', sweep.content.decode(errors="replace"))
    for cell in {cell.strip() for cell in cells if ".json" in cell.lower()}:
        paths = (path_from(folder, cell), path_from(Path(), cell))
        if spec := next(filter(looks_like_spec, paths), None):
            sweep.kernels[cell] = _send(link, gather(spec))
