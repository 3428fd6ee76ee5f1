"""Several operators in one call."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, overload

from numpy.typing import ArrayLike

from hone._builtin import BuiltInSteps
from hone._elements import Array
from hone._errors import InvalidArgumentError
from hone._options import Placement
from hone._problem import Problems
from hone._runner import EXECUTE_CHAIN, Operation, Runner, one_or_all
from hone._tensor import Step, Tensor

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Chain(BuiltInSteps):
    """Operators that run in order on one device, where all results but the last stay.

    A chain can run many times, from any thread, and reads its arrays anew each time.
    """

    def __init__(self, runner: Runner, problems: Problems) -> None:
        self._problems = problems
        self._fault = ""
        self._runner = runner
        self._operations: list[Operation] = []
        # Steps refer to this and not to the chain. A cycle would delay the release of its tensors.
        self._identity = object()

    def add(self, op: str, /, *operands: ArrayLike | Step, **options: Any) -> Any:
        """Adds a step like Client.run, and gives its Step, or one for each of several results."""
        return self._add(op, self._problems.gather(op, operands, options), options)

    def _add(self, op: str, values: tuple[Any, ...], options: Any) -> Any:
        for value in values:
            if isinstance(value, Step) and value._chain is not self._identity:
                raise InvalidArgumentError(f"{value!r} belongs to another chain")
        index = len(self._operations)
        try:
            form, operands = self._problems.prepare(op, values, options)
        except InvalidArgumentError as error:
            # Shapes and options that do not fit are for `run` to report.
            if not str(error).partition(": ")[0].isidentifier():
                raise
            self._fault = self._fault or f"step {index}: {error}"
            unknown = Step(self._identity, index, -1, (), "f32")
            return one_or_all([unknown] * len(self._problems.operators[op].results))
        self._operations.append((form, operands))
        return one_or_all(
            [Step(self._identity, index, i, x.shape, x.dtype) for i, x in enumerate(form.results)]
        )

    @overload
    def run(
        self, *, keep: Literal[False] = False, out: Array | None = None, **where: Unpack[Placement]
    ) -> Array: ...

    @overload
    def run(self, *, keep: Literal[True], **where: Unpack[Placement]) -> Tensor: ...

    @overload
    def run(self, *, keep: bool, **where: Unpack[Placement]) -> Array | Tensor: ...

    def run(
        self,
        *,
        device: str | None = None,
        tune: str | None = None,
        keep: bool = False,
        out: Array | None = None,
    ) -> Any:
        """Runs every step, and gives the last one's result. The keywords are Client.run's."""
        if self._fault or not self._operations:
            raise InvalidArgumentError(self._fault or "the chain has no steps")
        return self._runner.run(EXECUTE_CHAIN, self._operations, (device, tune, keep, out))
