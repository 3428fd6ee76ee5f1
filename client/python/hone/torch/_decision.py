"""Decides whether hone or PyTorch runs a problem: tunes it, races the two, and asks the cache."""

import contextlib
import os
import sys
import warnings
from dataclasses import dataclass
from typing import Any

import torch

from hone._errors import Error, InvalidArgumentError, error_of
from hone._local import Engine, local
from hone.torch._kernel import Kernel
from hone.torch._operators import Operator, Specs, Unfit, check_fit
from hone.torch._race import race
from hone.torch._report import Row, enter

EFFORTS = ("none", "rapid", "normal", "exhaustive")

# hone must win by more than a race's noise. On the CPU it must also repay a call through Python.
_GPU_MARGIN, _CPU_MARGIN = 1.01, 1.02
_CALL_US = 10

_engines: dict[tuple[int, str | None], tuple[Engine, bool]] = {}
_raced: dict[tuple[Any, ...], tuple[float, float]] = {}  # by this process, whether kept or not
_opener = 0


@dataclass
class Decision:
    row: Row
    kernel: Kernel | None = None  # None if PyTorch runs it


def _engine(on_gpu: bool) -> tuple[Engine, bool]:
    """With whether it can write to the cache. The CPU's winners depend on the number of threads."""
    global _opener
    if (_opener := _opener or os.getpid()) != os.getpid():
        raise error_of("FAILED_PRECONDITION", "this process was forked after hone had started")
    key = 0 if on_gpu else torch.get_num_threads(), os.environ.get("HONE_CACHE")
    if key not in _engines:
        how: dict[str, Any] = {}
        if not on_gpu:
            how = {"threads": key[0], "openmp": torch._C.__file__, "cuda": False}
        try:
            _engines[key] = local(**how), True
        except Error as refusal:
            try:
                _engines[key] = local(**how, read_only=True), False
            except Error:
                raise refusal from None
    return _engines[key]


def _tune(engine: Engine, name: str, stated: dict[str, Any], effort: str, text: str) -> bool:
    """Shows its progress, and says whether it had anything to do."""
    shown = False

    def show(progress: Any) -> None:
        nonlocal shown
        if not shown:
            print(f"hone: tuning {text}", file=sys.stderr, flush=True)
        if sys.stderr.isatty():
            print(f"{progress.fraction:9.0%}\r", end="", file=sys.stderr, flush=True)
        shown = True

    engine.tune(name, **stated, effort=effort, resume=True, progress=show)
    return shown


def _contest(
    op: Operator, specs: Specs, options: tuple[Any, ...], effort: str | None, row: Row
) -> Kernel:
    """Fills in the row, and gives hone's kernel if that wins."""
    device = specs[0].device
    on_gpu = device.type == "cuda"
    name, dtype = op.form_of or op.name, check_fit(specs, op)
    stated = {"dtype": dtype, "device": row.device, **op.state(specs, *options)}
    engine, can_write = _engine(on_gpu)
    explained = engine.explain(name, **stated)
    text = row.problem = explained.problem
    is_tuned = explained.origin in ("tuned", "pinned")
    if effort == "none" and not is_tuned and op.has_rival:
        engine._native.use("miss", text, row.device)
        raise Unfit("it is not tuned")
    # Any winner has had the least effort. A noisy one would be tuned again by every process.
    wants_tuning = effort in EFFORTS[2:] or (effort == "rapid" and not is_tuned)
    has_tuned = can_write and wants_tuning and _tune(engine, name, stated, str(effort), text)

    bound = engine._native.use("bind", text, row.device, "", False)
    kernel = Kernel(op, bound, explained.output_shape, device.index if on_gpu else -1)
    row.config = kernel.config
    if not op.has_rival:
        return kernel
    rivalry = text, row.device, kernel.config, f"PyTorch {torch.__version__}"
    if (times := engine._native.use("times", *rivalry) or _raced.get((engine, *rivalry))) is None:
        times, was_quiet = race(op, specs, options, kernel)
        _raced[(engine, *rivalry)] = times
        if was_quiet:
            with contextlib.suppress(Error):
                engine._native.use("times", *rivalry, *times)
    row.hone_us, row.pytorch_us = own_us, rival_us = times
    if has_tuned:
        print(f"hone: {own_us:.1f} us, against PyTorch's {rival_us:.1f}", file=sys.stderr)
    if (own_us * _GPU_MARGIN if on_gpu else own_us * _CPU_MARGIN + _CALL_US) > rival_us:
        raise Unfit("hone is not clearly faster")
    return kernel


def _row_for(op: Operator, specs: Specs) -> Row:
    shapes = " ".join("x".join(map(str, x.shape)) or "scalar" for x in specs if x)
    return Row(f"{op.name} of {shapes} in {specs[0].dtype}", str(specs[0].device))


def leave(op: Operator, specs: Specs, reason: str) -> Decision:
    row = _row_for(op, specs)
    row.reason = reason
    return Decision(enter(row))


def decide(op: Operator, specs: Specs, options: tuple[Any, ...], effort: str | None) -> Decision:
    """With no effort, an untuned problem's best guess runs the race. For one thread at a time."""
    row, kernel = _row_for(op, specs), None
    try:
        kernel = _contest(op, specs, options, effort, row)
        row.runner = "hone"
    except (Unfit, InvalidArgumentError) as unfit:
        row.reason = str(unfit)
    except torch.OutOfMemoryError:
        row.reason = "there was no memory to time it"
    except Error as error:
        row.reason = str(error)
        warnings.warn(f"hone leaves work to PyTorch: {error}", RuntimeWarning, stacklevel=1)
    return Decision(enter(row), kernel)
