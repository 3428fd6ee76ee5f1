"""The gRPC channel to a daemon. Requests and replies pass through it encoded."""

import codecs
import ipaddress
import os
import re
import warnings
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import grpc

from hone import _tls
from hone._errors import Error, InvalidArgumentError, error_of
from hone._link import Link, in_python_words
from hone._protocol import encoded

FilePath = _tls.FilePath

_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    # Retries keep a second copy of each request.
    ("grpc.enable_retries", 0),
    # A new channel never inherits another's back-off.
    ("grpc.use_local_subchannel_pool", 1),
)

_FORKED = (
    "this process was forked from one that had called a daemon, and gRPC does not survive fork; "
    "start processes with multiprocessing's 'spawn' or 'forkserver'"
)


def read_file(path: FilePath) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InvalidArgumentError(f"cannot read {os.fspath(path)}: {error.strerror}") from error


def file_label(path: FilePath) -> str:
    """A file's name as valid text, for the daemon's messages."""
    return os.fsencode(path).decode(errors="replace")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _credentials(
    ca: FilePath | None, cert: FilePath | None, key: FilePath | None
) -> grpc.ChannelCredentials | None:
    if (cert is None) != (key is None):
        raise InvalidArgumentError("tls_cert and tls_key go together")
    if ca is None and cert is None:
        return None
    pems: list[bytes | None] = []
    for path in (ca, key, cert):
        pem = None if path is None else read_file(path).removeprefix(codecs.BOM_UTF8)
        if pem is not None and b"-----BEGIN " not in pem:
            raise InvalidArgumentError(f"{path} is not a PEM file")
        pems.append(pem)
    return grpc.ssl_channel_credentials(*pems)


def _token(path: FilePath) -> str:
    text = read_file(path).decode("utf-8-sig", "replace")
    token = re.sub(r"(?<!\S)#.*", "", text).strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise InvalidArgumentError(f"{path} must hold one token alone, in printable ASCII")
    return token


class Connection(Link):
    """Safe from any thread. It dials at the first call, and again after the daemon was away."""

    _first_caller = 0  # the process that started gRPC's threads

    def __init__(
        self,
        address: str,
        tls_files: tuple[FilePath | None, FilePath | None, FilePath | None],
        token_file: FilePath | None,
        timeout: float | None,
    ) -> None:
        if timeout is not None and not 0 < timeout < 1e9:
            raise InvalidArgumentError(f"timeout is {timeout}; give a positive number, or None")
        self.address = address
        self.timeout = timeout
        self.socket_path = ""
        if unix := re.fullmatch(r"unix:(?:/+(?=/))?(.+)", address):
            self.socket_path = unix[1]
            self._target, is_local = "unix:" + quote(unix[1]), True
        elif (tcp := re.fullmatch(r"(\[[^/]+\]|[^/:]+):([0-9]+)", address)) and int(tcp[2]) < 65536:
            self._target, is_local = address, _is_loopback(tcp[1])
        else:
            raise InvalidArgumentError(
                f"'{address}' is not an address; write HOST:PORT or unix:PATH"
            )
        self._options = (*_OPTIONS, ("grpc.enable_http_proxy", int(not is_local)))
        self._tls_files = tls_files
        self._credentials = _credentials(*tls_files)
        self._metadata = None
        if token_file is not None:
            if self._credentials is None and not is_local:
                raise InvalidArgumentError(
                    f"a token would travel to {address} in the clear; give tls_ca too"
                )
            self._metadata = (("authorization", f"Bearer {_token(token_file)}"),)
        self._closed = False
        self._open()

    def _warn_if_forked(self) -> None:
        # gRPC may hang from here on, so an error would be too late to say it.
        if Connection._first_caller and Connection._first_caller != os.getpid():
            warnings.warn(_FORKED, RuntimeWarning, stacklevel=1)

    def _open(self) -> None:
        self._warn_if_forked()
        if self._credentials is None:
            self._channel = grpc.insecure_channel(self._target, self._options)
        else:
            self._channel = grpc.secure_channel(self._target, self._credentials, self._options)
        self._methods: dict[str, Any] = {}

    def close(self) -> None:
        self._closed = True
        self._channel.close()

    def _check_open(self) -> None:
        if self._closed:
            raise error_of("FAILED_PRECONDITION", "the client is closed")

    def _method(self, name: str, kind: str) -> Any:
        self._check_open()
        self._warn_if_forked()
        Connection._first_caller = Connection._first_caller or os.getpid()
        methods = self._methods
        if name not in methods:
            methods[name] = getattr(self._channel, kind)(f"/hone.v1.Hone/{name}")
        return methods[name]

    def call(self, name: str, request: bytes | Iterator[bytes]) -> bytes:
        method = self._method(name, "unary_unary" if type(request) is bytes else "stream_unary")
        try:
            reply: bytes = method(request, self.timeout, self._metadata)
        except grpc.RpcError as error:
            raise self.failure(error) from None
        except ValueError:
            # gRPC raises this if another thread has just closed the channel.
            self._check_open()
            raise
        return reply

    def stream(self, name: str, /, **fields: Any) -> Generator[bytes, None, None]:
        request = encoded(f"{name}Request", **fields)
        replies = self._method(name, "unary_stream")(request, self.timeout, self._metadata)
        try:
            yield from replies
        except grpc.RpcError as error:
            raise self.failure(error) from None
        finally:
            replies.cancel()

    def hold(self, name: str, requests: Iterator[bytes]) -> Any:
        """Starts a call that streams both ways and has no deadline, and gives gRPC's object."""
        return self._method(name, "stream_stream")(requests, None, self._metadata)

    def late(self) -> Error:
        cause = f"honed at {self.address} did not finish within the timeout of {self.timeout} s"
        return error_of("DEADLINE_EXCEEDED", cause)

    def failure(self, error: grpc.RpcError) -> Error:
        code, cause = error.code().name, error.details() or ""
        if code == "DEADLINE_EXCEEDED" and self.timeout is not None:
            return self.late()
        cause = in_python_words(code, cause)
        if code == "UNIMPLEMENTED":
            cause = f"honed at {self.address} is older than this client; upgrade it"
        if code == "UNAVAILABLE":
            if Connection._first_caller != os.getpid():
                cause = f"{_FORKED} ({cause})"
            elif self._credentials is not None and "Failed to connect to remote host" not in cause:
                cause = _tls.certificate_fault(self.address, *self._tls_files) + cause
            cause = f"honed at {self.address} is unavailable: {cause}"
            # The old channel would refuse calls until its back-off ended, daemon or no daemon.
            if not self._closed:
                self._open()
        return error_of(code, cause)
