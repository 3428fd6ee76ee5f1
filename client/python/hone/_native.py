"""The native module, embed/python/."""

import functools
import importlib.util
import os
import queue
import threading
import weakref
from collections.abc import Generator, Iterator
from typing import Any

from hone._errors import error_of
from hone._link import Link, in_python_words
from hone._programs import MODULE, programs
from hone._protocol import encoded


@functools.cache
def module() -> Any:
    spec = importlib.util.spec_from_file_location("hone_native", programs() / MODULE)
    assert spec is not None
    return importlib.util.module_from_spec(spec)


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
