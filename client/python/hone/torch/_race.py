"""Times hone's kernel and PyTorch's in turn, on random tensors like the caller's."""

import contextlib
import itertools
import math
import os
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hone._borrowed import is_dense
from hone.torch._operators import Operator, Spec, Specs

# A model's weights do not stay in a cache, so calls take turns on copies that together are larger.
_COLD_BYTES = 128 << 20
_MOST_COPIES = 32
_ROUND_US = 1000
_MOST_CALLS = 64
_FEWEST_ROUNDS, _MOST_ROUNDS, _ENOUGH_SECONDS = 5, 11, 0.2
# A GPU waits this long for each call that the host has to queue behind it.
_CYCLES_A_CALL = 120_000

# A race was disturbed if its times spread, or our threads wait for a core, by this share.
_NOISE = 0.25

Call = Callable[[Sequence[Any]], Tensor]


def _like(spec: Spec, values: Tensor | int, generator: torch.Generator) -> Tensor:
    """A copy of a tensor; or else random floats, or that integer."""
    extent = 1 + sum((size - 1) * step for size, step in zip(spec.shape, spec.strides, strict=True))
    x = torch.empty(extent, dtype=spec.dtype, device=spec.device)
    if isinstance(values, Tensor):
        x.copy_(values.as_strided([extent], [1]))
    elif x.is_floating_point():
        x.uniform_(-0.1, 0.1, generator=generator)
    else:
        x.fill_(values)
    # An odd stride on a dimension of 1 would send PyTorch down a slower path than Inductor's.
    is_plain = is_dense(spec.shape, spec.strides)
    x = x.view(spec.shape) if is_plain else x.as_strided(spec.shape, spec.strides)
    return torch.nn.Parameter(x, requires_grad=False) if spec.kind is torch.nn.Parameter else x


def _operand_sets(op: Operator, specs: Specs) -> list[list[Any]]:
    generator = torch.Generator(specs[0].device)
    # As a length or in a mask, this hides no key.
    longest = max(size for spec in specs if spec for size in (1, *spec.shape))
    sets = [[spec and _like(spec, longest, generator) for spec in specs]]
    if op.weight is not None:
        weight = sets[0][op.weight]
        for _ in range(1, min(_MOST_COPIES, math.ceil(_COLD_BYTES / weight.nbytes))):
            sets.append(sets[0].copy())
            sets[-1][op.weight] = _like(specs[op.weight], weight, generator)
    return sets


def _microseconds(call: Call, sets: list[list[Any]], device: torch.device) -> float:
    if device.type == "cpu":
        start = time.perf_counter()
        for tensors in sets:
            call(tensors)
        return (time.perf_counter() - start) * 1e6 / len(sets)
    with torch.cuda.device(device):
        before, after = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(_CYCLES_A_CALL * (len(sets) + 1))
        before.record()
        for tensors in sets:
            call(tensors)
        after.record()
        after.synchronize()
    return float(before.elapsed_time(after)) * 1e3 / len(sets)


def _seconds_waited() -> float:
    """By this process's threads, for a core."""
    total = 0
    for file in Path("/proc/self/task").glob("*/schedstat"):
        with contextlib.suppress(OSError):
            total += int(file.read_text().split()[1])
    return total / 1e9


def race(
    op: Operator, specs: Specs, options: tuple[Any, ...], own: Call
) -> tuple[tuple[float, float], bool]:
    """The microseconds of a call to hone and of one to PyTorch, and whether all was quiet."""

    def rival(tensors: Sequence[Any]) -> Tensor:
        timed = [None if i == op.untimed else x for i, x in enumerate(tensors)]
        return op.in_pytorch(*timed, *options)

    device = specs[0].device
    with torch.inference_mode(False), torch.no_grad():
        sets = _operand_sets(op, specs)
        turns = itertools.cycle(sets)
        # A weight is packed at its second use.
        for tensors in 2 * sets:
            own(tensors)
        rival(sets[0])
        rough_us = _microseconds(own, sets[:1], device)
        calls = min(_MOST_CALLS, math.ceil(_ROUND_US / rough_us))
        times: dict[Call, list[float]] = {own: [], rival: []}
        waited, start = _seconds_waited(), time.monotonic()
        for done in range(_MOST_ROUNDS):
            if done >= _FEWEST_ROUNDS and time.monotonic() > start + _ENOUGH_SECONDS:
                break
            for call, taken in times.items():
                taken.append(_microseconds(call, list(itertools.islice(turns, calls)), device))
    waiting = (_seconds_waited() - waited) / (time.monotonic() - start)
    spread = max(statistics.median(taken) / min(taken) - 1 for taken in times.values())
    was_quiet = max(waiting, spread) < _NOISE or os.environ.get("HONE_IGNORE_NOISE") == "1"
    return (statistics.median(times[own]), statistics.median(times[rival])), was_quiet
