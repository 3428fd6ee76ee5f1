"""A session on the daemon, which owns this client's resident tensors and shared memory."""

import queue
import threading
import time
from collections.abc import Iterator
from concurrent import futures
from typing import Any

import grpc

from hone._connection import Connection
from hone._errors import Error, UnavailableError
from hone._protocol import encoded, message, message_class

# How long a dropped handle waits for a call to carry it, before it gets a call of its own.
_LINGER_SECONDS = 0.1


class Garbage:
    """The ids that nothing here refers to any more, and that the daemon may still hold.

    An id stays in the set until a call that carried it has ended well, so a call that needs its
    memory never overtakes its release. The daemon may therefore hear of it twice.
    """

    def __init__(self, connection: Connection) -> None:
        self.ids: set[bytes] = set()
        self._connection = connection
        self._orders: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._ordered = False

    def add(self, id_: bytes) -> None:
        """Takes no lock, since a finalizer can interrupt any code. SimpleQueue.put is reentrant."""
        self.ids.add(id_)
        if not self._ordered:
            self._ordered = True
            self._orders.put(True)

    def release(self) -> None:
        if ids := self.ids.copy():
            self._connection.ask("Release", handles=[x.decode() for x in ids], allow_missing=True)
            self.ids -= ids

    def collect(self) -> Iterator[bytes]:
        """Releases what no call has carried, until `stop`. It yields nothing.

        As the requests of OpenSession it runs on a thread of gRPC's, and its end ends the session.
        """
        while self._orders.get():
            time.sleep(_LINGER_SECONDS)
            self._ordered = False
            try:
                self.release()
            except Error:
                self._ordered = True
                self._orders.put(True)
        yield from ()

    def stop(self) -> None:
        self._orders.put(False)


def _listen(
    connection: Connection,
    call: Any,
    garbage: Garbage,
    opened: "futures.Future[str]",
    ended: threading.Event,
) -> None:
    failure: Error = UnavailableError(f"honed at {connection.address} opened no session")
    try:
        for reply in call:
            if not opened.done():
                opened.set_result(message_class("OpenSessionResponse").FromString(reply).session)
    except grpc.RpcError as error:
        if not opened.done():
            failure = connection.failure(error)
    ended.set()
    garbage.stop()
    if not opened.done():
        opened.set_exception(failure)


class Session:
    """Lasts until the connection ends, or until neither the client nor any lease refers to it."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.garbage = Garbage(connection)
        self.ended = threading.Event()
        opened: futures.Future[str] = futures.Future()
        call = connection.hold("OpenSession", self.garbage.collect())
        arguments = (connection, call, self.garbage, opened, self.ended)
        threading.Thread(target=_listen, args=arguments, name="hone session", daemon=True).start()
        try:
            self.id = opened.result(connection.timeout)
        except futures.TimeoutError:
            call.cancel()
            raise connection.late() from None
        destination = message("Destination", keep_in_session=self.id)
        # The piece of each call's request that keeps its result here.
        self.keep = {
            name: encoded(f"{name}Request", destination=destination)
            for name in ("Execute", "ExecuteChain")
        }

    def __del__(self) -> None:
        self.garbage.stop()


class Lease:
    """Keeps a tensor or a region on the daemon for as long as something here refers to it."""

    __slots__ = ("id", "session", "_held")

    def __init__(self, session: Session, id_: str) -> None:
        self.id = id_.encode()
        self.session = session
        self._held = True

    def drop(self) -> None:
        """Has it released soon."""
        if self._held:
            self._held = False
            self.session.garbage.add(self.id)

    __del__ = drop

    def release(self) -> None:
        """Releases it now, unless it is gone already."""
        self.drop()
        if not self.session.ended.is_set():
            self.session.garbage.release()


class Sessions:
    """Opens a session when one is first needed, and another once the daemon has lost it."""

    def __init__(self, connection: Connection) -> None:
        self.latest: Session | None = None
        self._connection = connection
        self._opening = threading.Lock()

    def open(self) -> Session:
        session = self.latest
        if session is None or session.ended.is_set():
            with self._opening:
                if self.latest is None or self.latest is session:
                    self.latest = Session(self._connection)
                session = self.latest
        return session

    def with_room(self) -> Session:
        """The session, with its garbage out of the quota."""
        session = self.open()
        session.garbage.release()
        return session

    def close(self) -> None:
        if self.latest is not None:
            self.latest.ended.set()
            self.latest.garbage.stop()
        self._connection.close()
