"""The adapter that gives the built-in operators typed methods and keywords.

docs/operators.md defines what the options compute. None is the same as leaving one out.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypedDict, overload

from numpy.typing import ArrayLike, DTypeLike

from hone._elements import Array
from hone._options import BudgetOptions, Placement, ShapeLike
from hone._runner import How
from hone._tensor import Step, Tensor

if TYPE_CHECKING:
    from typing_extensions import Unpack


class _OperatorOptions(TypedDict, total=False):
    dtype: DTypeLike | None
    beta: float | None
    scale: float | None
    zero_point: int | None
    config: str | None


class SoftmaxOptions(_OperatorOptions, total=False):
    axis: int | None
    log: bool | None
    frac_bits: int | None


class MatmulOptions(_OperatorOptions, total=False):
    alpha: float | None
    transpose_a: bool | None
    transpose_b: bool | None
    activation: str | None
    input_3d: bool | None
    output_depth: int | None
    tf32: bool | None
    constant_b: bool | None
    b_bits: int | None
    b_group: int | None
    b_packing: str | None
    quantize_a: bool | None
    out_scale: float | None
    out_zero_point: int | None


class AttentionOptions(TypedDict, total=False):
    dtype: DTypeLike | None
    scale: float | None
    config: str | None
    causal: bool | None
    causal_offset: int | None
    heads_last: bool | None


class _AttentionCall(AttentionOptions, Placement, total=False):
    mask: ArrayLike | None
    key_lengths: ArrayLike | None


class _SoftmaxCall(SoftmaxOptions, Placement):
    pass


class _MatmulCall(MatmulOptions, Placement, total=False):
    bias: ArrayLike | None
    residual: ArrayLike | None
    b_scales: ArrayLike | None
    b_zeros: ArrayLike | None


class ProblemOptions(SoftmaxOptions, MatmulOptions, AttentionOptions, total=False):
    device: str | None
    shape: ShapeLike | None
    batch: int | None
    a_shape: ShapeLike | None
    b_shape: ShapeLike | None
    bias: ArrayLike | None
    bias_shape: ShapeLike | None
    residual: ArrayLike | None
    residual_shape: ShapeLike | None
    b_dtype: DTypeLike | None
    b_scales: ArrayLike | None
    b_scales_shape: ShapeLike | None
    b_zeros: ArrayLike | None
    b_zeros_shape: ShapeLike | None
    kv_heads: int | None
    q_shape: ShapeLike | None
    k_shape: ShapeLike | None
    v_shape: ShapeLike | None
    mask: ArrayLike | None
    mask_shape: ShapeLike | None
    mask_dtype: DTypeLike | None
    key_lengths: ArrayLike | None
    key_lengths_shape: ShapeLike | None
    spec: Any
    size: ShapeLike | None
    arg: Mapping[Any, ArrayLike] | None
    expect: Mapping[Any, ArrayLike] | None


class TuneOptions(ProblemOptions, BudgetOptions, total=False):
    pass


def _given(*operands: Any) -> tuple[Any, ...]:
    while len(operands) > 2 and operands[-1] is None:
        operands = operands[:-1]
    return operands


class BuiltInCalls:
    _run_one: Callable[[str, tuple[Any, ...], Any, How], Any]

    @overload
    def softmax(
        self,
        x: ArrayLike,
        *,
        keep: Literal[False] = False,
        out: Array | None = None,
        **options: Unpack[_SoftmaxCall],
    ) -> Array: ...

    @overload
    def softmax(
        self, x: ArrayLike, *, keep: Literal[True], **options: Unpack[_SoftmaxCall]
    ) -> Tensor: ...

    @overload
    def softmax(
        self, x: ArrayLike, *, keep: bool, **options: Unpack[_SoftmaxCall]
    ) -> Array | Tensor: ...

    def softmax(
        self,
        x: ArrayLike,
        *,
        device: str | None = None,
        tune: str | None = None,
        keep: bool = False,
        out: Array | None = None,
        **options: Unpack[SoftmaxOptions],
    ) -> Any:
        """exp(beta * x) / sum(exp(beta * x)) along `axis`, or with `log` its logarithm.

        `tune`, `keep` and `out` are as in `run`.
        """
        return self._run_one("softmax", (x,), options, (device, tune, keep, out))

    @overload
    def matmul(
        self,
        a: ArrayLike,
        b: ArrayLike,
        *,
        keep: Literal[False] = False,
        out: Array | None = None,
        **options: Unpack[_MatmulCall],
    ) -> Array: ...

    @overload
    def matmul(
        self, a: ArrayLike, b: ArrayLike, *, keep: Literal[True], **options: Unpack[_MatmulCall]
    ) -> Tensor: ...

    @overload
    def matmul(
        self, a: ArrayLike, b: ArrayLike, *, keep: bool, **options: Unpack[_MatmulCall]
    ) -> Array | Tensor: ...

    def matmul(
        self,
        a: ArrayLike,
        b: ArrayLike,
        *,
        bias: ArrayLike | None = None,
        residual: ArrayLike | None = None,
        b_scales: ArrayLike | None = None,
        b_zeros: ArrayLike | None = None,
        device: str | None = None,
        tune: str | None = None,
        keep: bool = False,
        out: Array | None = None,
        **options: Unpack[MatmulOptions],
    ) -> Any:
        """activation(alpha * a @ b + beta * bias) + residual. It broadcasts as numpy.matmul does.

        With `b_scales`, `b` holds integer codes. `constant_b` defaults to whether `b` is a Tensor.
        The other keywords are as in `run`.
        """
        operands = _given(a, b, bias, residual, b_scales, b_zeros)
        return self._run_one("matmul", operands, options, (device, tune, keep, out))

    @overload
    def attention(
        self,
        q: ArrayLike,
        k: ArrayLike,
        v: ArrayLike,
        *,
        keep: Literal[False] = False,
        out: Array | None = None,
        **options: Unpack[_AttentionCall],
    ) -> Array: ...

    @overload
    def attention(
        self,
        q: ArrayLike,
        k: ArrayLike,
        v: ArrayLike,
        *,
        keep: Literal[True],
        **options: Unpack[_AttentionCall],
    ) -> Tensor: ...

    def attention(
        self,
        q: ArrayLike,
        k: ArrayLike,
        v: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        key_lengths: ArrayLike | None = None,
        device: str | None = None,
        tune: str | None = None,
        keep: bool = False,
        out: Array | None = None,
        **options: Unpack[AttentionOptions],
    ) -> Any:
        """softmax(scale * q @ k.mT + mask) @ v, on batch x heads x length x depth.

        `tune`, `keep` and `out` are as in `run`.
        """
        operands = _given(q, k, v, mask, key_lengths)
        return self._run_one("attention", operands, options, (device, tune, keep, out))


class BuiltInSteps:
    _add: Callable[[str, tuple[Any, ...], Any], Step]

    def softmax(self, x: ArrayLike | Step, **options: Unpack[SoftmaxOptions]) -> Step:
        """Adds a step like Client.softmax."""
        return self._add("softmax", (x,), options)

    def matmul(
        self,
        a: ArrayLike | Step,
        b: ArrayLike | Step,
        *,
        bias: ArrayLike | Step | None = None,
        residual: ArrayLike | Step | None = None,
        b_scales: ArrayLike | None = None,
        b_zeros: ArrayLike | None = None,
        **options: Unpack[MatmulOptions],
    ) -> Step:
        """Adds a step like Client.matmul."""
        return self._add("matmul", _given(a, b, bias, residual, b_scales, b_zeros), options)

    def attention(
        self,
        q: ArrayLike | Step,
        k: ArrayLike | Step,
        v: ArrayLike | Step,
        *,
        mask: ArrayLike | Step | None = None,
        key_lengths: ArrayLike | None = None,
        **options: Unpack[AttentionOptions],
    ) -> Step:
        """Adds a step like Client.attention."""
        return self._add("attention", _given(q, k, v, mask, key_lengths), options)
