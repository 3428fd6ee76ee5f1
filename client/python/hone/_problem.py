"""Problems, from an operator's name, operands and keywords, as the daemon's declarations say."""

import contextlib
import functools
import math
import operator
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from hone._borrowed import Borrowed
from hone._elements import STORED, Array, as_array, dtype_named, type_name
from hone._errors import InvalidArgumentError
from hone._link import Link
from hone._options import ShapeLike, refuse_unknown
from hone._protocol import Message, encoded, message
from hone._records import Operand as Declared
from hone._records import Operator, TensorSpec, record
from hone._tensor import Shape, Step, Tensor
from hone._user_kernel import INPUTS, state_kernel

Operand = Array | Tensor | Step

_DESCRIBED = Tensor, Step, Borrowed
_MOST_KNOWN = 4096


@dataclass(frozen=True)
class Form:
    """What calls with the same options, types and shapes have in common."""

    problem: Message
    text: str  # the same in the command line's words
    config: str | None
    inputs: tuple[TensorSpec, ...]
    results: tuple[TensorSpec, ...]
    result_bytes: int
    # The operator and the config, as a piece of an ExecuteRequest and of a Step.
    pieces: dict[str, bytes]


def shape_of(name: str, value: ShapeLike) -> Shape:
    if isinstance(value, str):
        if value == "scalar":
            return ()
        if re.fullmatch(r"[0-9]+([xX][0-9]+)*", value):
            return tuple(map(int, value.lower().split("x")))
    else:
        try:
            sizes = tuple(map(operator.index, value if isinstance(value, Iterable) else [value]))
            if min(sizes, default=0) >= 0:
                return sizes
        except TypeError:
            pass
    raise InvalidArgumentError(f"{name} is {value!r}; give sizes, such as (64, 1000) or '64x1000'")


_TEXT_OF: dict[str, Callable[[Any], str]] = {
    "flag": lambda value: str(bool(value)),
    "integer": lambda value: str(operator.index(value)),
    "real": lambda value: repr(float(value)),
    "text": str.__str__,
    "dtype": dtype_named,
}


def _text_of(kind: str, name: str, value: Any) -> str:
    if kind == "shape":
        return "x".join(map(str, shape_of(name, value))) or "scalar"
    try:
        return _TEXT_OF[kind](value)
    except InvalidArgumentError:
        raise
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(f"{name} is {value!r}: {error}") from None


def _keyword(name: str) -> str:
    return name.lower().replace("-", "_")


def _array(name: str, value: Any) -> Message:
    if isinstance(value, Tensor | Step):
        held = {"dtype": value._dtype, "resident": isinstance(value, Tensor)}
    elif isinstance(value, Borrowed):
        held = {"numpy_type": value.dtype}
    else:
        value = as_array(_keyword(name), value)
        held = {"numpy_type": type_name(value)}
    return message("Array", name=name, label=_keyword(name), shape=value.shape, **held)


class Problems:
    """Safe from any thread. Operands are in the operator's order, with None for one left out."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._forms: dict[tuple[Any, ...], Form] = {}

    @functools.cached_property
    def operators(self) -> dict[str, Operator]:
        listed = self._link.ask("ListOperators").operators
        return {op.name: record(Operator, op) for op in listed}

    def _declared(self, op: str) -> Operator:
        if op not in self.operators:
            choices = " or ".join(self.operators)
            raise InvalidArgumentError(f"unknown operator {op!r}; choose {choices}")
        return self.operators[op]

    def gather(
        self, op: str, values: tuple[Any, ...], options: dict[str, Any], has_inputs: bool = True
    ) -> tuple[Any, ...]:
        """Adds the optional operands to the required ones, and takes them out of the keywords."""
        operands = self._declared(op).operands
        if not operands:
            return state_kernel(self._link, values, options, has_inputs)
        optional = [options.pop(_keyword(x.name), None) for x in operands if x.optional]
        required = len(operands) - len(optional)
        if len(values) not in (0, required):
            raise InvalidArgumentError(f"{op} takes {required} operands or none, not {len(values)}")
        while optional and optional[-1] is None:
            optional.pop()
        return (*(values or [None] * required), *optional)

    def _operands(self, op: str, options: Any) -> Iterable[Declared]:
        return self._declared(op).operands or [Declared(x, "", False) for x in options[INPUTS]]

    def _message(self, op: str, values: tuple[Any, ...], options: dict[str, Any]) -> Message:
        declared = self._declared(op)
        problem = message("Problem", op=message("Operator", name=op))
        attributes = {_keyword(attribute.name): attribute for attribute in declared.attributes}
        refuse_unknown(op, options, {*attributes, "config", INPUTS})
        for name, value in options.items():
            if name in attributes and value is not None:
                text = _text_of(attributes[name].type, name, value)
                problem.op.attributes[attributes[name].name] = text
        pairs = zip(self._operands(op, options), values, strict=False)
        problem.arrays.extend(_array(x.name, value) for x, value in pairs if value is not None)
        return problem

    def state(self, op: str, values: tuple[Any, ...], given: Any) -> dict[str, Any]:
        """The fields `problem` and `device` of a request that sends no data."""
        options = {name: value for name, value in given.items() if value is not None}
        device = options.pop("device", "auto")
        if device == "auto":
            device = next((x.device for x in values if isinstance(x, Tensor)), device)
        problem = self._message(op, self.gather(op, values, options, has_inputs=False), options)
        return {"problem": problem, "device": device}

    def prepare(self, op: str, values: tuple[Any, ...], options: Any) -> tuple[Form, list[Operand]]:
        """Gives a call's form, and its operands with all that is not on the daemon as arrays."""
        key: list[Any] = [op, *options.items()]
        operands: list[Any] = []
        for declared, value in zip(self._operands(op, options), values, strict=False):
            if value is not None or not declared.optional:
                if not isinstance(value, _DESCRIBED):
                    value = as_array(declared.name.lower(), value)
                operands.append(value)
                key += declared.name, type(value), value.dtype, value.shape
        try:
            return self._forms[tuple(key)], operands
        except (KeyError, TypeError):
            pass  # so that a fault below is not reported as a failure to handle this
        problem, config = self._message(op, values, options), options.get("config")
        reply = self._link.ask("Explain", problem=problem, problem_only=True)
        if len(reply.inputs) != len(operands):
            raise TypeError(f"{op}() takes its operands as arrays, not as shapes")
        results = tuple(record(TensorSpec, tensor) for tensor in reply.outputs)
        form = Form(
            problem=problem,
            text=reply.problem,
            config=config,
            inputs=tuple(record(TensorSpec, tensor) for tensor in reply.inputs),
            results=results,
            result_bytes=sum(math.prod(x.shape) * STORED[x.dtype].itemsize for x in results),
            pieces={x: encoded(x, op=reply.op, config=config) for x in ("ExecuteRequest", "Step")},
        )
        remember(self._forms, tuple(key), form)
        return form, operands


def remember(known: dict[tuple[Any, ...], Any], key: tuple[Any, ...], value: Any) -> None:
    if len(known) >= _MOST_KNOWN:
        known.clear()
    # An option such as an array of rank 0 cannot be in a key.
    with contextlib.suppress(TypeError):
        known[key] = value
