"""Budgets and sweep files, as the daemon takes them."""

import re
from pathlib import Path
from typing import Any

from hone._connection import FilePath, file_label, read_file
from hone._errors import InvalidArgumentError
from hone._link import Link
from hone._options import BudgetOptions
from hone._protocol import Message, message
from hone._records import Misses
from hone._user_kernel import send_kernels_of

SweepSource = FilePath | bytes | Misses
Shard = tuple[int, int] | str


def take_budget(options: Any) -> Message:
    """Takes the budget's keywords out of `options`."""
    budget = {name: options.pop(name, None) for name in BudgetOptions.__optional_keys__}
    family = budget.pop("family")
    return message("Budget", families=[family] if isinstance(family, str) else family, **budget)


def _shard(shard: Shard) -> tuple[int, int]:
    text = shard if isinstance(shard, str) else "/".join(map(str, shard))
    parts = re.fullmatch("([0-9]+)/([0-9]+)", text)
    if parts is None or int(parts[1]) >= int(parts[2]):
        raise InvalidArgumentError(f"shard is {shard!r}; give (I, N) with I from 0 to N - 1")
    return int(parts[1]), int(parts[2])


def sweep_message(
    link: Link, file: SweepSource, device: str | None, shard: Shard | None
) -> Message:
    if isinstance(file, Misses):
        name, content = "misses", file.sweep_file.encode()
    elif isinstance(file, bytes):
        name, content = None, file
    elif isinstance(file, str) and "\n" in file:
        name, content = None, file.encode()
    else:
        name, content = file_label(file), read_file(file)
    index, count = (0, 1) if shard is None else _shard(shard)
    sweep = message(
        "Sweep", content=content, name=name, device=device, shard_index=index, shard_count=count
    )
    send_kernels_of(link, sweep, Path(name or "").parent)
    return sweep
