"""The keywords of the client's methods, named like the command line's flags."""

from collections.abc import Container, Iterable, Sequence
from typing import TypedDict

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
    force: bool | None


class Placement(TypedDict, total=False):
    device: str | None
    tune: str | None


class FilterOptions(TypedDict, total=False):
    device: str | None
    dtype: DTypeLike | None


def refuse_unknown(what: str, options: Iterable[str], known: Container[str]) -> None:
    """Raises what Python would if the `known` keywords were spelt out in the signature."""
    for name in options:
        if name not in known:
            raise TypeError(f"{what}() got an unexpected keyword argument '{name}'")
