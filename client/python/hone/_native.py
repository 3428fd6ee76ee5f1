"""The native module, embed/python/, and the programs that come with it."""

import functools
import importlib.util
import os
import queue
import shutil
import sys
import threading
import weakref
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from hone._errors import error_of
from hone._link import Link, in_python_words
from hone._protocol import encoded

_MODULE = "hone_native.abi3.so"


@functools.cache
def programs() -> Path:
    """The folder of hone-worker and the module: the binary wheel's own, or else one in $PATH."""
    folder = Path(__file__).parent / "_bundle/bin"
    if not folder.exists() and (worker := shutil.which("hone-worker")):
        folder = Path(worker).resolve().parent
    if not (folder / _MODULE).exists():
        raise error_of(
            "FAILED_PRECONDITION",
            "this is hone's client alone, without the engine; install the binary wheel, "
            "or put build/bin in $PATH",
        )
    # PyTorch and CuPy bring NVRTC as a package. The oldest one suits the most drivers.
    nvidia = importlib.util.find_spec("nvidia")
    roots = (nvidia and nvidia.submodule_search_locations) or []
    found = [file for root in roots for file in Path(root).glob("*/lib/libnvrtc.so.1[2-9]")]
    if found:
        os.environ.setdefault("HONE_NVRTC", str(min(found, key=lambda file: file.name)))
    return folder


@functools.cache
def module() -> Any:
    spec = importlib.util.spec_from_file_location("hone_native", programs() / _MODULE)
    assert spec is not None
    return importlib.util.module_from_spec(spec)


def run_program() -> None:
    """The wheel's commands `hone` and `honed`."""
    os.execv(programs() / Path(sys.argv[0]).name, sys.argv)


def invoke(function: str, *arguments: Any) -> Any:
    """Calls one of the module's functions, and raises its failure as an Error."""
    try:
        return getattr(module(), function)(*arguments)
    except module().Failure as failure:
        code, cause = failure.args
        raise error_of(code, in_python_words(code, cause.decode(errors="replace"))) from None


def _close(engine: object, opener: int) -> None:
    if os.getpid() == opener:
        module().close(engine)


class _Abandoned(Exception):
    """Nobody reads a stream's replies any more."""


class NativeLink(Link):
    """An engine in this process. Safe from any thread."""

    def __init__(self, cache: bytes, openmp: bytes, threads: int, *flags: bool):
        """The flags are cuda, opencl and read_only."""
        worker = bytes(programs() / "hone-worker")
        self._engine = invoke("open", cache, worker, openmp, threads, *flags)
        # This also runs as Python exits, and saves the latest misses.
        self.close = weakref.finalize(self, _close, self._engine, os.getpid())

    def use(self, function: str, *arguments: Any) -> Any:
        """Calls one of the module's functions that takes the engine."""
        if not self.close.alive:
            raise error_of("FAILED_PRECONDITION", "the engine is closed")
        return invoke(function, self._engine, *arguments)

    def call(self, name: str, request: bytes | Iterator[bytes]) -> bytes:
        def listen(reply: bytes | None) -> None:
            if reply is not None:
                heard.append(reply)

        heard: list[bytes] = []
        requests = [request] if isinstance(request, bytes) else list(request)
        self.use("call", name, requests, listen)
        return heard[0]

    def stream(self, name: str, /, **fields: Any) -> Generator[bytes, None, None]:
        requests = [encoded(f"{name}Request", **fields)]
        news: queue.SimpleQueue[bytes | Exception | None] = queue.SimpleQueue()
        abandoned = threading.Event()

        def listen(reply: bytes | None) -> None:
            if abandoned.is_set():
                raise _Abandoned
            if reply is not None:
                news.put(reply)

        def work() -> None:
            try:
                news.put(self.use("call", name, requests, listen))
            except Exception as error:
                news.put(error)

        thread = threading.Thread(target=work, name=f"hone {name}", daemon=True)
        thread.start()
        try:
            while isinstance(item := news.get(), bytes):
                yield item
            if item is not None:
                raise item
        finally:
            abandoned.set()
            thread.join()
