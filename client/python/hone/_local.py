"""An engine in the caller's process, which runs on the caller's own tensors."""

import functools
import os
from typing import Any

import numpy as np

from hone import _native
from hone._borrowed import (
    Borrowed,
    borrow,
    current_stream,
    device_of,
    empty_beside,
    is_foreign,
    library_of,
    usable_as,
)
from hone._connection import FilePath
from hone._elements import (
    RETURNED,
    STORED,
    check_out,
    from_chunks,
    is_stored_as,
    is_torch,
    to_bytes,
)
from hone._errors import InvalidArgumentError
from hone._problem import Problems
from hone._protocol import message
from hone._records import TensorSpec
from hone._runner import How, one_or_all
from hone._service import Service
from hone._user_kernel import INPUTS, tensor_of


def local(
    cache: FilePath | None = None,
    *,
    threads: int | None = None,
    openmp: FilePath | None = None,
    cuda: bool = True,
    opencl: bool = False,
    read_only: bool = False,
) -> "Engine":
    """Opens an engine in this process. It needs no daemon, and copies no tensor that it can read.

    `cache` is $HONE_CACHE by default, else the user's. `threads` limits the CPU's threads. With
    `openmp`, the path of a loaded library that uses OpenMP, they are that library's threads.
    `opencl` adds OpenCL's devices, which a user's own OpenCL kernel needs.
    """
    if threads is not None and threads < 1:
        raise InvalidArgumentError(f"threads is {threads}; give a positive number, or None")
    file = os.fsencode(cache or os.environ.get("HONE_CACHE", ""))
    return Engine(
        _native.NativeLink(file, os.fsencode(openmp or ""), threads or 0, cuda, opencl, read_only)
    )


def _held_as(dtype: str) -> str:
    return "bfloat16" if dtype == "bf16" else STORED[dtype].name


def _where(values: tuple[Any, ...], asked: str | None) -> tuple[str, int]:
    """The operands' device, and their library's present stream there."""
    devices = {device_of("an operand", value) for value in values if value is not None}
    if len(devices) > 1:
        raise InvalidArgumentError(f"the operands are on {' and '.join(sorted(devices))}")
    device = devices.pop() if devices else "cpu"
    if asked not in (None, "", "auto", device) and (asked != "gpu" or device == "cpu"):
        raise InvalidArgumentError(f"device is {asked!r}, but the operands are on {device}")
    return device, 0 if device == "cpu" else current_stream(values[0])


def _adopt(value: Any, stream: int) -> Any:
    if not is_foreign(value):
        return value
    if library_of(value) is None and device_of("an operand", value) == "cpu":
        return np.from_dlpack(value)
    return borrow("an operand", value, stream)


def _span(x: Any) -> range:
    """The addresses of its bytes, which are dense."""
    start, size = (x.address, x.size) if isinstance(x, Borrowed) else (x.ctypes.data, x.nbytes)
    return range(start, start + size)


def _overlaps(x: Any, others: list[Any]) -> bool:
    own = _span(x)
    return any(own.start < other.stop and other.start < own.stop for other in map(_span, others))


def _new_result(like: Any, result: TensorSpec, stream: int) -> Any:
    if not isinstance(like, Borrowed):
        return np.empty(result.shape, STORED[result.dtype])
    if library_of(like.tensor) is None:
        raise InvalidArgumentError("hone allocates on a GPU only for PyTorch and CuPy; give out=")
    tensor = empty_beside(like.tensor, result.shape, _held_as(result.dtype))
    return borrow("the result", tensor, stream)


def _place_for(out: Any, result: TensorSpec, inputs: list[Any], stream: int) -> Any:
    """`out` itself, unless the kernel cannot write there."""
    if not isinstance(out, Borrowed):
        check_out(out, result.shape, result.dtype)
        is_direct = is_stored_as(out, result.dtype) and not _overlaps(out, inputs)
        return out if is_direct else _new_result(out, result, stream)
    dtype = _held_as(result.dtype)
    if (out.shape, out.dtype) != (result.shape, dtype):
        raise InvalidArgumentError(
            f"out is {out.shape} {out.dtype}, and the result is {result.shape} {dtype}"
        )
    if out.is_usable and not _overlaps(out, inputs):
        return out
    if library_of(out.tensor) is None:
        raise InvalidArgumentError("out must be dense and aligned, and overlap no operand")
    return _new_result(out, result, stream)


def _returned(y: Any, result: TensorSpec, out: Any) -> Any:
    if isinstance(y, Borrowed):
        if y is out and is_torch(y.tensor):
            library_of(y.tensor).autograd.graph.increment_version(y.tensor)
        elif y is not out and out is not None:
            out.tensor[...] = y.tensor
        return y.tensor
    if y is out or (out is None and y.dtype == RETURNED[result.dtype]):
        return y
    return from_chunks(iter([y.reshape(-1).view(np.uint8).data]), result.shape, result.dtype, out)


@functools.lru_cache(4096)
def _ruled_inputs(problem: str) -> bytes:
    return bytes(_native.invoke("check", problem))


def _check_values(problem: str, operands: list[Any]) -> None:
    """Refuses codes that are out of range. On a GPU, that waits for them."""
    for index in _ruled_inputs(problem):
        x = operands[index]
        if all(x.shape):
            x = x.tensor if isinstance(x, Borrowed) else x
            _native.invoke("check", problem, index, int(x.min()), int(x.max()))


class _LocalProblems(Problems):
    def state(self, op: str, values: tuple[Any, ...], given: Any) -> dict[str, Any]:
        if not values or not self._declared(op).operands:
            return super().state(op, values, given)
        device, stream = _where(values, given.get("device"))
        options = {name: _adopt(value, stream) for name, value in given.items()}
        adopted = tuple(_adopt(value, stream) for value in values)
        return super().state(op, adopted, {**options, "device": device})


class Engine(Service):
    """Made by `local`, and safe from any thread. A call that fails raises an Error.

    An operator runs where its operands are, and its result is a tensor of the first one's library.
    On a GPU it joins that library's present stream, and does not wait.
    """

    def __init__(self, link: _native.NativeLink) -> None:
        super().__init__(link, _LocalProblems(link))
        self._native = link
        self._run_one = self._run

    def close(self) -> None:
        """Stops any tuning, and saves the latest misses."""
        self._native.close()

    def _run_in_worker(self, op: str, values: tuple[Any, ...], options: Any, how: How) -> Any:
        """A user's kernel never runs in this process, so its arrays are copied."""
        device, tune, _, out = how
        form, operands = self._problems.prepare(op, values, options)
        if out is not None:
            if len(form.results) > 1:
                raise InvalidArgumentError("out is for an operator with one result")
            check_out(out, form.results[0].shape, form.results[0].dtype)
        inputs = [tensor_of(x.name, y, x.dtype) for x, y in zip(form.inputs, operands, strict=True)]
        request = message("ExecuteRequest", inputs=inputs, device=device, tune=tune)
        request.MergeFromString(form.pieces["ExecuteRequest"])
        reply = self._link.ask_with("Execute", request)
        pairs = zip([reply.output, *reply.other_outputs], form.results, strict=True)
        return one_or_all([from_chunks(iter([y.data]), x.shape, x.dtype, out) for y, x in pairs])

    def _run(self, op: str, values: tuple[Any, ...], options: Any, how: How) -> Any:
        asked, tune, keep, out = how
        if keep:
            raise InvalidArgumentError("keep is for a daemon; here a result stays on its device")
        if tune not in (None, "never", "background", "now"):
            raise InvalidArgumentError(f"tune is {tune!r}: choose one of never, background, now")
        if INPUTS in options:
            return self._run_in_worker(op, values, options, how)
        if any(name.endswith("strides") for name in options):
            raise InvalidArgumentError("a tensor has its own strides, so leave them out")
        device, stream = _where((*values, out), asked)
        adopted = tuple(_adopt(value, stream) for value in values)
        form, operands = self._problems.prepare(op, adopted, options)
        inputs = [
            usable_as(spec.name.lower(), x, _held_as(spec.dtype), stream)
            if isinstance(x, Borrowed)
            else np.frombuffer(to_bytes(np.asarray(x), spec.dtype), np.uint8)
            for x, spec in zip(operands, form.inputs, strict=True)
        ]
        _check_values(form.text, operands)
        place = _adopt(out, stream)
        if out is None:
            outputs = [_new_result(inputs[0], result, stream) for result in form.results]
        elif len(form.results) == 1:
            outputs = [_place_for(place, form.results[0], inputs, stream)]
        else:
            raise InvalidArgumentError("out is for an operator with one result")

        plan, *_ = self._native.use("bind", form.text, device, form.config or "", tune == "now")
        addresses = ([_span(x).start for x in tensors] for tensors in (inputs, outputs))
        _native.invoke("run", plan, stream, 0, 0, *addresses)
        results = [_returned(*pair, place) for pair in zip(outputs, form.results, strict=True)]
        return one_or_all(results) if out is None else out
