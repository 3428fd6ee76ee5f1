"""The path of every call: finds the decision for its tensors, and follows it."""

import contextlib
import contextvars
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import Parameter

from hone._borrowed import GPU_ALIGNMENT
from hone._errors import InvalidArgumentError
from hone.torch._decision import EFFORTS, Decision, decide, leave
from hone.torch._operators import Operator, Spec, allows_tf32

# Sizes may never stop changing, so deciding on new ones gets a few seconds and then a small share.
_GRACE_SECONDS = 20
_SHARE = 0.02
_MOST_KNOWN = 1 << 16
_PLAIN = Tensor, Parameter

deciding = threading.RLock()
known: dict[tuple[Any, ...], Decision] = {}
cache_only = contextvars.ContextVar("cache_only", default=False)  # within a graph of no effort
_effort: str | None = None
_free_at = time.monotonic() - _GRACE_SECONDS / _SHARE


def _unlock() -> None:
    global deciding
    deciding = threading.RLock()


os.register_at_fork(after_in_child=_unlock)


def check_effort(effort: str) -> str:
    if effort not in EFFORTS:
        raise InvalidArgumentError(f"effort is {effort!r}: choose one of {', '.join(EFFORTS)}")
    return effort


@contextlib.contextmanager
def tuning(effort: str = "rapid") -> Iterator[None]:
    """While this lasts, a call on any thread tunes its problem first if that is not tuned."""
    global _effort
    before, _effort = _effort, check_effort(effort)
    known.clear()
    try:
        yield
    finally:
        _effort = before


def _is_watched() -> bool:
    """Whether PyTorch must see each operator, or would change what it does."""
    return bool(
        torch._C._is_any_autocast_enabled()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
    )


def _first_call(key: tuple[Any, ...]) -> Decision:
    global _free_at
    op, options, is_watched, _, _, *facts = key
    specs = tuple(each and Spec(*each) for each in facts)
    if is_watched:
        decision = leave(op, specs, "autocast, a transform or a tracer is active")
    elif specs[0].device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        return leave(op, specs, "it was first met while a CUDA graph was being captured")
    elif _effort is None and time.monotonic() < _free_at and op.has_rival:
        return leave(op, specs, "too many new shapes have come for each to be timed")
    else:
        with deciding:
            start = time.monotonic()
            effort = "none" if cache_only.get() else _effort
            decision = known.get(key) or decide(op, specs, options, effort)
            if _effort is None:
                saved = max(_free_at, start - _GRACE_SECONDS / _SHARE)
                _free_at = saved + (time.monotonic() - start) / _SHARE
    if len(known) >= _MOST_KNOWN:
        known.clear()
    known[key] = decision
    return decision


def run(op: Operator, tensors: tuple[Any, ...], options: tuple[Any, ...]) -> Tensor:
    if torch._C._is_tracing():
        return op.in_pytorch(*tensors, *options)
    try:
        first = tensors[0]
        setting = (
            first.dtype is torch.float32 and allows_tf32()
            if first.is_cuda
            else torch.get_num_threads()
        )
        key: tuple[Any, ...] = (op, options, _is_watched(), torch.is_grad_enabled(), setting)
        # Each is a Spec's fields. A plain tuple is quicker to make.
        key += tuple(
            [
                None
                if x is None
                else (
                    # Inference mode counts no changes, so a weight made in it is never packed.
                    Tensor if type(x) is Parameter and x.is_inference() else type(x),
                    x.dtype,
                    x.shape,
                    x.stride(),
                    x.device,
                    x.requires_grad,
                    x.data_ptr() % GPU_ALIGNMENT if type(x) in _PLAIN else 0,
                    x.is_neg(),
                )
                for x in tensors
            ]
        )
        decision = known.get(key)
    except (AttributeError, RuntimeError, TypeError):
        # It is sparse, nested, symbolic or wrapped by a transform, or it is no tensor.
        return op.in_pytorch(*tensors, *options)
    if decision is None:
        decision = _first_call(key)
    decision.row.calls += 1
    if decision.kernel is None:
        return op.in_pytorch(*tensors, *options)
    return decision.kernel(tensors)
