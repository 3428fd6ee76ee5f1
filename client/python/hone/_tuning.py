"""Tuning one problem, and the jobs that tune many."""

import re
from collections.abc import Callable
from contextlib import closing
from typing import Any

from hone._connection import Connection, FilePath, file_label, read_file
from hone._errors import InvalidArgumentError, JobError
from hone._options import BudgetOptions, refuse_unknown, take
from hone._problem import Problems
from hone._protocol import Message, message
from hone._records import Job, JobDetails, Misses, TuneProgress, TuneResult, record

SweepSource = FilePath | bytes | Misses


def budget_message(options: Any) -> Message:
    refuse_unknown("sweep", options, BudgetOptions)
    family = options.pop("family", None)
    return message("Budget", families=[family] if isinstance(family, str) else family, **options)


def _shard(shard: tuple[int, int] | str) -> tuple[int, int]:
    text = shard if isinstance(shard, str) else "/".join(map(str, shard))
    parts = re.fullmatch("([0-9]+)/([0-9]+)", text)
    if parts is None or int(parts[1]) >= int(parts[2]):
        raise InvalidArgumentError(f"shard is {shard!r}; give (I, N) with I from 0 to N - 1")
    return int(parts[1]), int(parts[2])


def sweep_message(
    file: SweepSource, device: str | None, shard: tuple[int, int] | str | None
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
    return message(
        "Sweep", content=content, name=name, device=device, shard_index=index, shard_count=count
    )


def tune(
    connection: Connection,
    problems: Problems,
    op: str,
    operands: tuple[Any, ...],
    options: dict[str, Any],
    progress: Callable[[TuneProgress], object] | None,
) -> TuneResult:
    budget = budget_message(take(options, BudgetOptions))
    if options.get("config") is not None:
        raise TypeError("tune() got an unexpected keyword argument 'config'")
    replies = connection.follow("Tune", **problems.state(op, operands, options), budget=budget)
    with closing(replies):
        for reply in replies:
            if reply.HasField("result"):
                result = reply.result
            elif reply.HasField("progress") and progress is not None:
                progress(record(TuneProgress, reply.progress))
    return record(TuneResult, result)


def watch(connection: Connection, id_: int, progress: Callable[[Job], object] | None) -> JobDetails:
    with closing(connection.follow("WatchJob", id=id_)) as replies:
        for reply in replies:
            details = record(JobDetails, reply)
            if progress is not None:
                progress(details.job)
    job = details.job
    if job.state == "done":
        return details
    ending = "was cancelled" if job.state == "cancelled" else "failed"
    error = JobError(f"job {job.id} {ending}" + (f": {job.error}" if job.error else ""))
    error.details = details
    raise error
