"""Runs an operator or a chain, and picks the way that each tensor travels."""

import contextlib
import functools
import threading
from typing import Any

import numpy as np

from hone._connection import Connection
from hone._elements import RETURNED, STORED, Array, check_out, from_chunks, to_bytes
from hone._errors import Error, InvalidArgumentError, ResourceExhaustedError
from hone._problem import Form, Operand, Problems, remember
from hone._protocol import Message, encoded, field_number, message, message_class
from hone._records import Reply, TensorSpec, reply_of
from hone._session import Lease, Sessions
from hone._shared import shared_place
from hone._tensor import Step, Tensor, description, upload
from hone._user_kernel import INPUTS
from hone._wire import Piece, field, nest, split

Operation = tuple[Form, list[Operand]]
# The keywords device, tune, keep and out.
How = tuple[str | None, str | None, bool, Array | None]

# Past this, a call's arrays or its result are streamed. One message is slower, and is held whole
# several times over on each side.
INLINE_BYTES = 4 << 20
_MESSAGE_BYTES = 2047 << 20
# Below this, protobuf's copies of a result cost less than finding it without protobuf.
_SMALL_BYTES = 32 << 10

_DATA = field_number("Tensor", "data")
_HANDLE = field_number("Tensor", "handle")
_STEPS = field_number("ExecuteChainRequest", "steps")
_INPUTS = {kind: field_number(kind, "inputs") for kind in ("ExecuteRequest", "Step")}
_EXECUTE_INPUTS = _INPUTS["ExecuteRequest"]


class _Method:
    """Execute or ExecuteChain, whose messages name their fields alike."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.request = f"{name}Request"
        self.release = field_number(self.request, "release")
        self.decode = message_class(f"{name}Response").FromString
        self.output = field_number(f"{name}Response", "output")


EXECUTE = _Method("Execute")
EXECUTE_CHAIN = _Method("ExecuteChain")


@functools.lru_cache(maxsize=256)
def _placement(method: _Method, device: str | None, tune: str | None) -> bytes:
    return encoded(method.request, device=device, tune=tune)


def one_or_all(results: list[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def _free(tensor: Tensor) -> None:
    """If the daemon does not hear of it now, it will with a later call."""
    with contextlib.suppress(Error):
        tensor.release()


class Runner:
    """Safe from any thread."""

    def __init__(self, connection: Connection, sessions: Sessions, problems: Problems) -> None:
        self._prepare = problems.prepare
        self._connection = connection
        self._sessions = sessions
        self._thread = threading.local()
        # For calls on resident tensors alone: the form, and the request without its operands.
        self._known: dict[tuple[Any, ...], tuple[Form, bytes]] = {}

    def last_reply(self) -> Reply:
        last = getattr(self._thread, "last", None)
        if last is None:
            raise AttributeError("this thread has run no operator, or its latest one failed")
        method, reply = last
        return reply_of(method.decode(reply))

    def run_one(self, op: str, values: tuple[Any, ...], options: Any, how: How) -> Any:
        """Like `run`, with a short cut for a call on resident tensors that is like an earlier one.

        After a wait for the daemon the processor's caches are cold, and each line here shows.
        """
        self._thread.last = None
        device, tune, keep, out = how
        key: list[Any] = [op, device, tune, *options.items()]
        pieces: list[Piece] = []
        if INPUTS in options:
            return self.run(EXECUTE, [self._prepare(op, values, options)], how)
        for value in values:
            if out is not None or type(value) is not Tensor:
                return self.run(EXECUTE, [self._prepare(op, values, options)], how)
            key += value._dtype, value._shape
            pieces.append(field(_EXECUTE_INPUTS, value._encoded))
        try:
            form, head = self._known[tuple(key)]
        except (KeyError, TypeError):
            form = None
        if form is None:
            form = self._prepare(op, values, options)[0]
            head = _placement(EXECUTE, device, tune) + form.pieces["ExecuteRequest"]
            remember(self._known, tuple(key), (form, head))
        pieces.append(head)
        if keep:
            return self._keep(EXECUTE, form, pieces)
        if form.result_bytes <= INLINE_BYTES:
            return self._fetch(EXECUTE, form, pieces, None)
        return self.run(EXECUTE, [self._prepare(op, values, options)], how)

    def run(self, method: _Method, operations: list[Operation], how: How) -> Any:
        self._thread.last = None
        device, tune, keep, out = how
        place = None
        if out is not None:
            if keep:
                raise InvalidArgumentError("give keep=True or out, not both")
            place = self._place_of_out(out, operations)
        sent = self._inline_bytes(operations)
        fetched = 0 if keep or place is not None else operations[-1][0].result_bytes
        # Streams need a session and room in a quota that all clients share. A message does not.
        # Once `out` is being written there is no second try, since it may be an operand.
        no_room = (ResourceExhaustedError,) if max(sent, fetched) <= _MESSAGE_BYTES else ()
        if sent > INLINE_BYTES or fetched > INLINE_BYTES:
            with contextlib.ExitStack() as held:
                try:
                    if sent > INLINE_BYTES:
                        result = self._run_uploaded(method, operations, how, place, held)
                    else:
                        result = self._run_in_one(
                            method, operations, (device, tune, True, None), None
                        )
                except no_room:
                    pass
                else:
                    if keep or place is not None:
                        return result
                    tensors = result if isinstance(result, tuple) else [result]
                    for tensor in tensors:
                        held.callback(_free, tensor)
                    return one_or_all([tensor.download(out=out) for tensor in tensors])
        return self._run_in_one(method, operations, how, place)

    def _run_in_one(
        self, method: _Method, operations: list[Operation], how: How, place: Message | None
    ) -> Any:
        device, tune, keep, out = how
        pieces: list[Piece] = [_placement(method, device, tune)]
        if method is EXECUTE:
            pieces += self._encode("ExecuteRequest", *operations[0])
        else:
            for operation in operations:
                pieces += nest(_STEPS, self._encode("Step", *operation))
        if keep:
            return self._keep(method, operations[-1][0], pieces)
        if place is None:
            return self._fetch(method, operations[-1][0], pieces, out)
        pieces.append(encoded(method.request, destination=message("Destination", shared=place)))
        self._send(method, pieces)
        return out

    def _fetch(self, method: _Method, form: Form, pieces: list[Piece], out: Array | None) -> Any:
        reply = self._send(method, pieces)
        if len(form.results) > 1:
            decoded = method.decode(reply)
            pairs = zip([decoded.output, *decoded.other_outputs], form.results, strict=True)
            return tuple(from_chunks(iter([y.data]), x.shape, x.dtype, None) for y, x in pairs)
        result = form.results[0]
        if form.result_bytes <= _SMALL_BYTES and out is None and result.dtype != "bf16":
            data = method.decode(reply).output.data
            return np.ndarray(result.shape, RETURNED[result.dtype], data).copy()
        output, rest = split(reply, method.output)
        self._thread.last = method, rest
        return from_chunks(iter([split(output, _DATA)[0]]), result.shape, result.dtype, out)

    def _keep(self, method: _Method, form: Form, pieces: list[Piece]) -> Any:
        session = self._sessions.open()
        pieces.append(session.keep[method.name])
        reply = method.decode(self._send(method, pieces))

        def tensor(kept: Message, result: TensorSpec) -> Tensor:
            return Tensor(Lease(session, kept.handle), result.shape, result.dtype, reply.device)

        if len(form.results) == 1:
            return tensor(reply.output, form.results[0])
        return tuple(map(tensor, [reply.output, *reply.other_outputs], form.results))

    def _send(self, method: _Method, pieces: list[Piece]) -> bytes:
        session = self._sessions.latest
        if session is not None and (garbage := session.garbage.ids.copy()):
            for id_ in garbage:
                pieces.append(field(method.release, id_))
            reply = self._connection.call(method.name, b"".join(pieces))
            session.garbage.ids -= garbage
        else:
            reply = self._connection.call(method.name, b"".join(pieces))
        self._thread.last = method, reply
        return reply

    def _encode(self, kind: str, form: Form, operands: list[Operand]) -> list[Piece]:
        pieces: list[Piece] = [form.pieces[kind]]
        for operand, spec in zip(operands, form.inputs, strict=True):
            head = description(spec.dtype, spec.shape, spec.name)
            pieces += nest(_INPUTS[kind], [head, *self._encode_storage(operand, spec.dtype)])
        return pieces

    def _encode_storage(self, operand: Operand, dtype: str) -> list[Piece]:
        if isinstance(operand, Tensor):
            return [field(_HANDLE, operand._lease.id)]
        if isinstance(operand, Step):
            return [encoded("Tensor", step=operand._index, step_result=operand._result)]
        if (place := shared_place(operand, dtype, self._sessions.latest)) is not None:
            return [encoded("Tensor", shared=place)]
        return nest(_DATA, [to_bytes(operand, dtype)])

    def _is_sent(self, operand: Operand, dtype: str) -> bool:
        return (
            isinstance(operand, np.ndarray)
            and shared_place(operand, dtype, self._sessions.latest) is None
        )

    def _inline_bytes(self, operations: list[Operation]) -> int:
        total = 0
        for form, operands in operations:
            for operand, spec in zip(operands, form.inputs, strict=True):
                if isinstance(operand, np.ndarray) and self._is_sent(operand, spec.dtype):
                    total += operand.size * STORED[spec.dtype].itemsize
        return total

    def _place_of_out(self, out: Array, operations: list[Operation]) -> Message | None:
        """Where the daemon can write the result itself, if it can."""
        result, *others = operations[-1][0].results
        if others:
            raise InvalidArgumentError("out is for an operator with one result")
        check_out(out, result.shape, result.dtype)
        for _, operands in operations:
            if any(isinstance(x, np.ndarray) and np.may_share_memory(x, out) for x in operands):
                return None
        return shared_place(out, result.dtype, self._sessions.latest)

    def _run_uploaded(
        self,
        method: _Method,
        operations: list[Operation],
        how: How,
        place: Message | None,
        held: contextlib.ExitStack,
    ) -> Any:
        """Unless the result has a place, it is kept. `held` frees the uploads."""
        device, tune, _, out = how
        if device in (None, "", "auto"):
            resident = (x for _, operands in operations for x in operands if isinstance(x, Tensor))
            device = next((tensor.device for tensor in resident), None)
        # This finds a fault before the data travels, and the device that one message would get.
        for form, _ in operations:
            device = self._connection.ask(
                "Explain", problem=form.problem, device=device, config=form.config
            ).device

        session = self._sessions.with_room()
        uploads: dict[tuple[int, str], Tensor] = {}

        def uploaded(operand: Any, spec: TensorSpec) -> Any:
            if not self._is_sent(operand, spec.dtype):
                return operand
            if (key := (id(operand), spec.dtype)) not in uploads:
                uploads[key] = upload(session, operand, spec.dtype, device)
                held.callback(_free, uploads[key])
            return uploads[key]

        operations = [(form, list(map(uploaded, xs, form.inputs))) for form, xs in operations]
        return self._run_in_one(method, operations, (device, tune, place is None, out), place)
