"""The calls that a daemon's client and an engine in this process both have."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from hone._builtin import BuiltInCalls, ProblemOptions, TuneOptions
from hone._cache import Cache
from hone._elements import Array
from hone._errors import JobError
from hone._link import Link
from hone._options import BudgetOptions, refuse_unknown
from hone._problem import Problems
from hone._records import (
    Benchmark,
    Device,
    Explanation,
    Job,
    JobDetails,
    Operator,
    Task,
    TuneProgress,
    TuneResult,
    record,
)
from hone._tuning import Shard, SweepSource, sweep_message, take_budget

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Service(BuiltInCalls):
    def __init__(self, link: Link, problems: Problems) -> None:
        self._link = link
        self._problems = problems
        self.cache = Cache(link, problems)

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def operators(self) -> list[Operator]:
        """What it can compute."""
        return list(self._problems.operators.values())

    def run(
        self,
        op: str,
        /,
        *operands: ArrayLike,
        device: str | None = None,
        tune: str | None = None,
        keep: bool = False,
        out: Array | None = None,
        **options: Any,
    ) -> Any:
        """Runs any operator. Its optional operands and its attributes are keywords.

        `tune` is what a cache miss does: "never", "background" or "now". The result is a new array;
        or `out`; or with `keep`, a Tensor on the device. Several results come as a tuple.
        """
        values = self._problems.gather(op, operands, options, has_inputs=tune != "now")
        return self._run_one(op, values, options, (device, tune, keep, out))

    def devices(self) -> list[Device]:
        """Its devices, "cpu" first."""
        return [record(Device, device) for device in self._link.ask("ListDevices").devices]

    def explain(
        self, op: str, /, *operands: ArrayLike, **options: Unpack[ProblemOptions]
    ) -> Explanation:
        """Says what would serve a problem, and runs nothing.

        A problem is an operator's name with its options, and either its operands, which are not
        sent, or their shapes.
        """
        return record(Explanation, self._ask_of_problem("Explain", op, operands, options))

    def bench(
        self, op: str, /, *operands: ArrayLike, **options: Unpack[ProblemOptions]
    ) -> Benchmark:
        """Verifies and times what would serve a problem, on data of its own."""
        return record(Benchmark, self._ask_of_problem("Benchmark", op, operands, options))

    def configs(
        self,
        op: str,
        /,
        *operands: ArrayLike,
        family: str | Iterable[str] | None = None,
        sample: int | None = None,
        seed: int | None = None,
        **options: Unpack[ProblemOptions],
    ) -> list[str]:
        """A problem's valid configs, up to 20,000; or a `sample` of so many from each family."""
        families = [family] if isinstance(family, str) else family
        stated = self._problems.state(op, operands, options)
        reply = self._link.ask("ListConfigs", **stated, families=families, sample=sample, seed=seed)
        return list(reply.configs)

    def _ask_of_problem(self, name: str, op: str, operands: tuple[Any, ...], options: Any) -> Any:
        stated = self._problems.state(op, operands, options)
        return self._link.ask(name, **stated, config=options.get("config"))

    def tune(
        self,
        op: str,
        /,
        *operands: ArrayLike,
        progress: Callable[[TuneProgress], object] | None = None,
        resume: bool = False,
        **options: Unpack[TuneOptions],
    ) -> TuneResult:
        """Finds a problem's fastest config, which then serves it.

        `progress` is called after each trial. An exception stops the tuning, and keeps its trials.
        With `resume`, earlier trials count against the budget, as they do in a sweep.
        """
        budget = take_budget(options)
        if options.get("config") is not None:
            raise TypeError("tune() got an unexpected keyword argument 'config'")
        stated = self._problems.state(op, operands, options)
        return self._tune(progress, **stated, budget=budget, resume=resume)

    def _tune(self, progress: Callable[[TuneProgress], object] | None, **fields: Any) -> TuneResult:
        with closing(self._link.follow("Tune", **fields)) as replies:
            for reply in replies:
                if reply.HasField("result"):
                    result = reply.result
                elif reply.HasField("progress") and progress is not None:
                    progress(record(TuneProgress, reply.progress))
        return record(TuneResult, result)

    def sweep(
        self,
        file: SweepSource,
        *,
        device: str | None = None,
        shard: Shard | None = None,
        detach: bool = False,
        progress: Callable[[Job], object] | None = None,
        **budget: Unpack[BudgetOptions],
    ) -> JobDetails:
        """Tunes every row of a sweep file as a job, and unless told to `detach` watches that job.

        `file` is a path, the content as bytes or as text of several lines, or cache.misses().
        """
        sweep = sweep_message(self._link, file, device, shard)
        refuse_unknown("sweep", budget, BudgetOptions.__optional_keys__)
        reply = self._link.ask("StartSweep", sweep=sweep, budget=take_budget(budget))
        job = record(Job, reply.job)
        return JobDetails(job, ()) if detach else self.watch_job(job.id, progress=progress)

    def check_sweep(
        self, file: SweepSource, *, device: str | None = None, shard: Shard | None = None
    ) -> list[Task]:
        """The rows of a sweep file. One that is untuned or stale has the state "pending"."""
        reply = self._link.ask("CheckSweep", sweep=sweep_message(self._link, file, device, shard))
        return [record(Task, task) for task in reply.tasks]

    def jobs(self, *, limit: int | None = None) -> list[Job]:
        """Unfinished jobs in the order that they will run, then the latest finished ones."""
        return [record(Job, job) for job in self._link.ask("ListJobs", limit=limit).jobs]

    def watch_job(self, id: int, *, progress: Callable[[Job], object] | None = None) -> JobDetails:
        """Waits for a job to end, and raises JobError if it failed or was cancelled.

        An exception from `progress`, or a timeout, leaves the job running.
        """
        with closing(self._link.follow("WatchJob", id=id)) as replies:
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

    def cancel_job(self, id: int) -> Job:
        """Stops a job, and keeps its trials."""
        return record(Job, self._link.ask("CancelJob", id=id).job)
