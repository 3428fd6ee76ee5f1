"""Turns a Python function of a kernel's parameters into an expression that looks its value up."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from hone._errors import InvalidArgumentError

Parameters = dict[str, list[Any]]

_MOST_CONDITIONS = 1 << 24
_MOST_NUMBERS = 50_000


class _Needed(BaseException):
    """The function has read a parameter that the table does not cover yet."""


class _Partial(Mapping[str, Any]):
    def __init__(self, parameters: Parameters, values: dict[str, Any]) -> None:
        self._parameters = parameters
        self._values = values

    def __getitem__(self, name: str) -> Any:
        if name in self._parameters and name not in self._values:
            raise _Needed(name)
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._parameters)

    def __len__(self) -> int:
        return len(self._parameters)


def _table(
    function: Callable[..., Any], parameters: Parameters, most: int
) -> tuple[list[Any], str]:
    """Its values over just the parameters that it reads, and the expression of a config's place."""
    declared = inspect.signature(function).parameters.values()
    names = [x.name for x in declared if x.name in parameters]
    takes_all = any(x.kind is x.VAR_KEYWORD for x in declared)
    takes_dict = not names and not takes_all
    names = list(parameters) if takes_all else names

    def value(row: tuple[Any, ...]) -> Any:
        values = dict(zip(names, row, strict=True))
        try:
            return function(_Partial(parameters, values)) if takes_dict else function(**values)
        except ZeroDivisionError:
            return 0

    while True:
        if math.prod(len(parameters[name]) for name in names) > most:
            raise InvalidArgumentError(
                f"a function of {', '.join(names)} has over {most} values; write it as a string"
            )
        try:
            table = [value(row) for row in itertools.product(*map(parameters.__getitem__, names))]
            break
        except _Needed as needed:
            names.append(needed.args[0])
    terms, stride = ["0"], 1
    for name in reversed(names):
        terms.append(f"{parameters[name]!r}.index({name}) * {stride}")
        stride *= len(parameters[name])
    return table, " + ".join(terms)


def condition(given: Any, parameters: Parameters) -> str:
    if isinstance(given, str):
        return given
    if not callable(given):
        raise InvalidArgumentError(f"a restriction is {given!r}; give a string or a function")
    table, place = _table(given, parameters, _MOST_CONDITIONS)
    return f"'{''.join('01'[bool(x)] for x in table)}'[{place}] == '1'"


def number(given: Any, parameters: Parameters) -> str:
    if not callable(given):
        return f"int({given})"
    table, place = _table(given, parameters, _MOST_NUMBERS)
    return f"{[int(x) for x in table]}[{place}]"
