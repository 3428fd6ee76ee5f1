"""Operands that are on the daemon: resident tensors, and the steps of a chain."""

from __future__ import annotations

import functools
import math
import operator
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from numpy.typing import DTypeLike

from hone._elements import Array, check_out, from_chunks, to_chunks
from hone._errors import InvalidArgumentError
from hone._protocol import encoded, field_number, message_class
from hone._session import Lease, Session
from hone._wire import field, nest, split

Shape = tuple[int, ...]

CHUNK_BYTES = 1 << 20
_HANDLE = field_number("Tensor", "handle")
_UPLOAD_CHUNK = field_number("UploadRequest", "chunk")
_DOWNLOAD_CHUNK = field_number("DownloadResponse", "chunk")


@functools.lru_cache(maxsize=4096)
def description(dtype: str, shape: Shape, name: str | None = None) -> bytes:
    """The piece of a Tensor message that says all but where its elements are."""
    return encoded("Tensor", dtype=dtype, shape=shape, name=name)


def _reshaped(old: Shape, sizes: tuple[Any, ...]) -> Shape:
    asked = sizes[0] if len(sizes) == 1 and isinstance(sizes[0], Sequence) else sizes
    shape = [operator.index(size) for size in asked]
    if shape.count(-1) == 1 and (others := -math.prod(shape)) > 0:
        shape[shape.index(-1)] = math.prod(old) // others
    # On the wire, no sizes means the tensor's own.
    if min(shape, default=-1) < 0 or math.prod(shape) != math.prod(old):
        raise InvalidArgumentError(f"cannot reshape a tensor from {old} to {tuple(asked)}")
    return tuple(shape)


class Tensor:
    """A tensor that is resident on a device, and never changes. It can be any operand.

    It is released by `release`, at the end of a `with` block, or soon after the last reference to
    it and to its reshaped views goes.
    """

    __slots__ = ("_lease", "_shape", "_dtype", "_device", "_encoded", "__weakref__")

    def __init__(self, lease: Lease, shape: Shape, dtype: str, device: str) -> None:
        self._lease = lease
        self._shape = shape
        self._dtype = dtype
        self._device = device
        # As an operand, which has its own dtype and shape unless it says otherwise.
        self._encoded = field(_HANDLE, lease.id)

    @property
    def handle(self) -> str:
        """The daemon's name for it."""
        return self._lease.id.decode()

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def dtype(self) -> str:
        """hone's name for its type, such as "f32"."""
        return self._dtype

    @property
    def device(self) -> str:
        """The id of the device that holds it."""
        return self._device

    def reshape(self, *shape: int | Sequence[int]) -> Tensor:
        """A view of the same elements, at no cost. One size may be -1."""
        view = Tensor(self._lease, _reshaped(self._shape, shape), self._dtype, self._device)
        view._encoded += description(view._dtype, view._shape)
        return view

    def download(self, *, out: Array | None = None) -> Array:
        """Its elements, in a new array or in `out`."""
        if out is not None:
            check_out(out, self._shape, self._dtype)
        replies = self._lease.session.connection.stream("Download", handle=self.handle)
        chunks = (split(reply, _DOWNLOAD_CHUNK)[0] for reply in replies)
        return from_chunks(chunks, self._shape, self._dtype, out)

    def release(self) -> None:
        """Frees it now, and its views with it. Doing so again does nothing."""
        self._lease.release()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise InvalidArgumentError("a resident tensor becomes an array only by a copy")
        array = self.download()
        return array if dtype is None else array.astype(dtype, copy=False)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(x, Tensor) for x in options.get("out", ())):
            return NotImplemented
        warnings.warn(
            f"NumPy's {ufunc.__name__} downloads {self!r} and computes on the host; pass it to "
            "the client's operators instead, or call download()",
            RuntimeWarning,
            stacklevel=2,
        )
        arrays = (x.download() if isinstance(x, Tensor) else x for x in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def __enter__(self) -> Tensor:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return f"<hone.Tensor {self._shape} {self._dtype} on {self._device}>"


class Step:
    """The result of one step of a chain, which can be an operand of its later steps."""

    def __init__(self, chain: object, index: int, result: int, shape: Shape, dtype: str) -> None:
        self._chain = chain
        self._index = index
        self._result = result
        self._shape = shape
        self._dtype = dtype

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def dtype(self) -> str:
        """hone's name for its type, such as "f32"."""
        return self._dtype

    def reshape(self, *shape: int | Sequence[int]) -> Step:
        """A view of the same elements, at no cost. One size may be -1."""
        # A step whose problem was refused has no shape, and its chain will say why.
        sizes = () if self._result < 0 else _reshaped(self._shape, shape)
        return Step(self._chain, self._index, self._result, sizes, self._dtype)

    def __repr__(self) -> str:
        return f"<hone.Step {self._index}: {self._shape} {self._dtype}>"


def upload(session: Session, array: Array, dtype: str, device: str | None) -> Tensor:
    first = encoded(
        "UploadRequest", session=session.id, device=device, dtype=dtype, shape=array.shape
    )

    def requests() -> Iterator[bytes]:
        head = first
        for chunk in to_chunks(array, dtype, CHUNK_BYTES):
            yield b"".join([head, *nest(_UPLOAD_CHUNK, [chunk])])
            head = b""

    reply = message_class("UploadResponse").FromString(
        session.connection.call("Upload", requests())
    )
    return Tensor(Lease(session, reply.tensor.handle), array.shape, dtype, reply.device)
