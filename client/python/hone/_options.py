"""The keywords of the client's methods, named like the command line's flags."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

from numpy.typing import DTypeLike

# Sizes, or text such as "64x1000".
ShapeLike = int | Sequence[int] | str


class BudgetOptions(TypedDict, total=False):
    effort: str | None
    trials: int | None
    seconds: float | None
    family: str | Iterable[str] | None
    search: str | None
    seed: int | None


class FilterOptions(TypedDict, total=False):
    device: str | None
    dtype: DTypeLike | None


def refuse_unknown(what: str, options: Mapping[str, Any], known: Any) -> None:
    """Raises what Python would if the keywords of `known` were spelt out in the signature."""
    for name in options:
        if name not in known.__optional_keys__:
            raise TypeError(f"{what}() got an unexpected keyword argument '{name}'")


def take(options: dict[str, Any], known: Any) -> dict[str, Any]:
    """Moves the keywords of `known` out of `options`."""
    return {name: options.pop(name) for name in known.__optional_keys__ if name in options}
