"""A way to make the protocol's calls: to a daemon, or to an engine in this process."""

import abc
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any

from hone._protocol import Message, message, message_class

# The engine spells options as the command line does. The daemon's limits start with --max.
_OPTION = re.compile(
    r"(?<!\S)--(?:dtype (?P<dtype>\w+)$"
    r"|(?!max-)(?P<name>[a-z][\w-]*)(?P<verb> (?:is|needs)\b|\?)?)"
)
# Other errors may quote a problem, whose text stays as the cache has it.
_ADVICE = {"--force": "force=True", "--token-file": "token_file=", "--tune now": "tune='now'"}


def _as_keyword(option: re.Match[str]) -> str:
    if option["dtype"]:
        return f"dtype='{option['dtype']}'"
    return option["name"].replace("-", "_") + (option["verb"] or "=")


def in_python_words(code: str, cause: str) -> str:
    if code == "INVALID_ARGUMENT":
        return re.sub(r"(?<= [a-z])-shape\b", "_shape", _OPTION.sub(_as_keyword, cause))
    return re.sub("|".join(_ADVICE), lambda option: _ADVICE[option[0]], cause)


class Link(abc.ABC):
    @abc.abstractmethod
    def call(self, name: str, request: bytes | Iterator[bytes]) -> bytes:
        """Makes a call with one reply."""

    @abc.abstractmethod
    def stream(self, name: str, /, **fields: Any) -> Generator[bytes, None, None]:
        """Makes a call with many replies. Closing the generator cancels it."""

    def ask(self, name: str, /, **fields: Any) -> Message:
        """Makes a call of one request with these fields, and decodes its reply."""
        return self.ask_with(name, message(f"{name}Request", **fields))

    def ask_with(self, name: str, request: Message) -> Message:
        reply = self.call(name, request.SerializeToString())
        return message_class(f"{name}Response").FromString(reply)

    def follow(self, name: str, /, **fields: Any) -> Generator[Message, None, None]:
        """The same as `stream`, decoded."""
        with closing(self.stream(name, **fields)) as replies:
            yield from map(message_class(f"{name}Response").FromString, replies)
