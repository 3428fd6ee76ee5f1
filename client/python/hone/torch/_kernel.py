"""One of hone's plans, run on PyTorch's tensors, threads and streams."""

import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hone._native import invoke
from hone.torch._operators import Operator

# Problems that share a weight may each want it in another layout. The oldest goes first.
_MOST_LAYOUTS = 3

# By a weight's id: what it was like when it was packed, and its packed copies by their layout.
_packed: dict[int, tuple[tuple[int, ...], dict[str, Tensor]]] = {}


class Kernel:
    """Safe from any thread. Its tensors must have the specs that it was made for."""

    def __init__(self, op: Operator, bound: tuple[Any, ...], shape: tuple[int, ...], index: int):
        """`bound` is from the module's bind. `index` is the CUDA device's, or -1 for the CPU."""
        self._plan, self.config, scratch, self._layout, self._packed_bytes = bound
        self._weight = op.weight
        self._shape = shape
        self._index = index
        self._scratch_bytes = scratch if index >= 0 else 0

    def __call__(self, tensors: Sequence[Any]) -> Tensor:
        first = tensors[0]
        y: Tensor = first.new_empty(self._shape)
        inputs = [x.data_ptr() for x in tensors if x is not None]
        # These two must outlast the call. PyTorch's allocator knows the order of a stream's work.
        scratch = packed = None
        if self._scratch_bytes:
            scratch = first.new_empty(self._scratch_bytes, dtype=torch.uint8)
        if self._layout and self._weight is not None:
            packed = self._packed(tensors[self._weight], inputs)
        invoke(
            "run",
            self._plan,
            0 if self._index < 0 else torch._C._cuda_getCurrentRawStream(self._index),
            0 if scratch is None else scratch.data_ptr(),
            0 if packed is None else packed.data_ptr(),
            inputs,
            [y.data_ptr()],
        )
        return y

    def _packed(self, weight: Tensor, inputs: list[int]) -> Tensor | None:
        # A change through .data or NumPy leaves the version as it was, so values are sampled too.
        address, columns = weight.data_ptr(), weight.shape[-1]
        rows = weight.numel() // columns
        sample = invoke("fingerprint", address, rows, columns, weight.itemsize)
        state = address, weight._version, sample
        known, copies = _packed.get(id(weight), (None, {}))
        if known != state:
            # Not yet: it may change at every call, and a graph counts a change before it makes it.
            _packed[id(weight)] = state, {}
            if known is None or known[0] != address:
                weakref.finalize(weight.untyped_storage(), _packed.pop, id(weight), None)
            return None
        if (packed := copies.get(self._layout)) is None:
            packed = weight.new_empty(self._packed_bytes, dtype=torch.uint8)
            invoke("run", self._plan, 0, 0, packed.data_ptr(), inputs, [])
            kept = list(copies.items())[1 - _MOST_LAYOUTS :]
            _packed[id(weight)] = state, dict([*kept, (self._layout, packed)])
        return packed
