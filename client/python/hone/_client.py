"""The client of a daemon."""

from __future__ import annotations

import os

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from hone._chain import Chain
from hone._connection import Connection, FilePath
from hone._elements import STORED, Array, as_array, upload_dtype
from hone._errors import InvalidArgumentError
from hone._options import ShapeLike
from hone._problem import Problems, shape_of
from hone._records import Reply
from hone._runner import Runner
from hone._service import Service
from hone._session import Sessions
from hone._shared import shared_zeros
from hone._tensor import Tensor, upload


def connect(
    address: str | None = None,
    *,
    tls_ca: FilePath | None = None,
    tls_cert: FilePath | None = None,
    tls_key: FilePath | None = None,
    token_file: FilePath | None = None,
    timeout: float | None = None,
) -> Client:
    """Gives a client of the daemon at HOST:PORT or unix:PATH, which it dials at the first call.

    The default address is $HONE_SERVER, else 127.0.0.1:7711. `timeout` limits each call to the
    daemon, in seconds.
    """
    address = address or os.environ.get("HONE_SERVER") or "127.0.0.1:7711"
    return Client(Connection(address, (tls_ca, tls_cert, tls_key), token_file, timeout))


class Client(Service):
    """Made by `connect`, and safe from any thread. A call that fails raises an Error."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection, Problems(connection))
        self._connection = connection
        self._sessions = Sessions(connection)
        self._runner = Runner(connection, self._sessions, self._problems)
        self._run_one = self._runner.run_one

    def close(self) -> None:
        """Cancels running calls, and frees all that this client holds on the daemon."""
        self._sessions.close()

    def __repr__(self) -> str:
        return f"<hone.Client of {self._connection.address}>"

    @property
    def last_reply(self) -> Reply:
        """How this thread's latest operator or chain ran."""
        return self._runner.last_reply()

    def chain(self) -> Chain:
        """An empty chain, whose steps will run in one call."""
        return Chain(self._runner, self._problems)

    def upload(
        self, x: ArrayLike, *, device: str | None = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """Puts an array on a device, which by default is a GPU if there is one.

        Without `dtype`, uint8 is qasymm8, int8 is qasymm8_signed and int16 is qs16.
        """
        array = as_array("x", x)
        word = upload_dtype(array, dtype)
        return upload(self._sessions.with_room(), array, word, device)

    def download(self, tensor: Tensor, *, out: Array | None = None) -> Array:
        """The same as tensor.download()."""
        return tensor.download(out=out)

    def release(self, *tensors: Tensor) -> None:
        """The same as each tensor's release(), in one call."""
        for tensor in tensors:
            tensor._lease.drop()
        for tensor in tensors:
            tensor.release()

    def shared_array(self, shape: ShapeLike, dtype: DTypeLike = "f32") -> Array:
        """An array of zeros that the daemon reads in place, and writes in place as `out`.

        It needs a daemon on a Unix socket. The memory is freed with the last view of it.
        """
        if isinstance(dtype, str) and dtype == "bf16":
            raise InvalidArgumentError("NumPy has no bf16; give ml_dtypes.bfloat16 as the dtype")
        # To NumPy, "u8" and "i8" have eight bytes.
        held = np.dtype(dtype if dtype in ("u8", "i8") else STORED.get(str(dtype), dtype))
        as_array("a shared array", np.empty(0, held))
        return shared_zeros(self._sessions.with_room(), shape_of("shape", shape), held)
