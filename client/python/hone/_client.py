"""The client of a daemon."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from hone._builtin import BuiltInCalls, ProblemOptions, TuneOptions
from hone._cache import Cache
from hone._chain import Chain
from hone._connection import Connection, FilePath
from hone._elements import STORED, Array, as_array, upload_dtype
from hone._errors import InvalidArgumentError, JobError
from hone._options import BudgetOptions, ShapeLike, refuse_unknown
from hone._problem import Problems, shape_of
from hone._records import (
    Benchmark,
    Device,
    Explanation,
    Job,
    JobDetails,
    Operator,
    Reply,
    Task,
    TuneProgress,
    TuneResult,
    record,
)
from hone._runner import Runner
from hone._session import Sessions
from hone._shared import shared_zeros
from hone._tensor import Tensor, upload
from hone._tuning import Shard, SweepSource, sweep_message, take_budget

if TYPE_CHECKING:
    from typing_extensions import Unpack


def connect(
    address: str | None = None,
    *,
    tls_ca: FilePath | None = None,
    tls_cert: FilePath | None = None,
    tls_key: FilePath | None = None,
    token_file: FilePath | None = None,
    timeout: float | None = None,
) -> Client:
    """Gives a client of the daemon at HOST:PORT or unix:PATH, which it dials at the first call.

    The default address is $HONE_SERVER, else 127.0.0.1:7711. `timeout` limits each call to the
    daemon, in seconds.
    """
    address = address or os.environ.get("HONE_SERVER") or "127.0.0.1:7711"
    return Client(Connection(address, (tls_ca, tls_cert, tls_key), token_file, timeout))


class Client(BuiltInCalls):
    """Made by `connect`, and safe from any thread. A call that fails raises an Error."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sessions = Sessions(connection)
        self._problems = Problems(connection)
        self._runner = Runner(connection, self._sessions, self._problems)
        self.cache = Cache(connection, self._problems)

    def close(self) -> None:
        """Cancels running calls, and frees all that this client holds on the daemon."""
        self._sessions.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<hone.Client of {self._connection.address}>"

    @property
    def last_reply(self) -> Reply:
        """How this thread's latest operator or chain ran."""
        return self._runner.last_reply()

    def operators(self) -> list[Operator]:
        """The daemon's operators."""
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
        values = self._problems.gather(op, operands, options)
        return self._runner.run_one(op, values, options, (device, tune, keep, out))

    def chain(self) -> Chain:
        """An empty chain, whose steps will run in one call."""
        return Chain(self._runner, self._problems)

    def upload(
        self, x: ArrayLike, *, device: str | None = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """Puts an array on a device, which by default is a GPU if there is one.

        Without `dtype`, uint8 is qasymm8, int8 is qasymm8_signed and int16 is qs16.
        """
        array = as_array("x", x)
        word = upload_dtype(array, dtype)
        return upload(self._sessions.with_room(), array, word, device)

    def download(self, tensor: Tensor, *, out: Array | None = None) -> Array:
        """The same as tensor.download()."""
        return tensor.download(out=out)

    def release(self, *tensors: Tensor) -> None:
        """The same as each tensor's release(), in one call."""
        for tensor in tensors:
            tensor._lease.drop()
        for tensor in tensors:
            tensor.release()

    def shared_array(self, shape: ShapeLike, dtype: DTypeLike = "f32") -> Array:
        """An array of zeros that the daemon reads in place, and writes in place as `out`.

        It needs a daemon on a Unix socket. The memory is freed with the last view of it.
        """
        if isinstance(dtype, str) and dtype == "bf16":
            raise InvalidArgumentError("NumPy has no bf16; give ml_dtypes.bfloat16 as the dtype")
        # To NumPy, "u8" and "i8" have eight bytes.
        held = np.dtype(dtype if dtype in ("u8", "i8") else STORED.get(str(dtype), dtype))
        as_array("a shared array", np.empty(0, held))
        return shared_zeros(self._sessions.with_room(), shape_of("shape", shape), held)

    def devices(self) -> list[Device]:
        """The daemon's devices, "cpu" first."""
        return [record(Device, device) for device in self._connection.ask("ListDevices").devices]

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
        """Verifies and times what would serve a problem, on the daemon's own data."""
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
        reply = self._connection.ask(
            "ListConfigs", **stated, families=families, sample=sample, seed=seed
        )
        return list(reply.configs)

    def _ask_of_problem(self, name: str, op: str, operands: tuple[Any, ...], options: Any) -> Any:
        stated = self._problems.state(op, operands, options)
        return self._connection.ask(name, **stated, config=options.get("config"))

    def tune(
        self,
        op: str,
        /,
        *operands: ArrayLike,
        progress: Callable[[TuneProgress], object] | None = None,
        **options: Unpack[TuneOptions],
    ) -> TuneResult:
        """Finds a problem's fastest config, which then serves it.

        `progress` is called after each trial. An exception stops the tuning, and keeps its trials.
        """
        budget = take_budget(options)
        if options.get("config") is not None:
            raise TypeError("tune() got an unexpected keyword argument 'config'")
        stated = self._problems.state(op, operands, options)
        with closing(self._connection.follow("Tune", **stated, budget=budget)) as replies:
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
        sweep = sweep_message(file, device, shard)
        refuse_unknown("sweep", budget, BudgetOptions.__optional_keys__)
        reply = self._connection.ask("StartSweep", sweep=sweep, budget=take_budget(budget))
        job = record(Job, reply.job)
        return JobDetails(job, ()) if detach else self.watch_job(job.id, progress=progress)

    def check_sweep(
        self, file: SweepSource, *, device: str | None = None, shard: Shard | None = None
    ) -> list[Task]:
        """The rows of a sweep file. One that is untuned or stale has the state "pending"."""
        reply = self._connection.ask("CheckSweep", sweep=sweep_message(file, device, shard))
        return [record(Task, task) for task in reply.tasks]

    def jobs(self, *, limit: int | None = None) -> list[Job]:
        """Unfinished jobs in the order that they will run, then the latest finished ones."""
        return [record(Job, job) for job in self._connection.ask("ListJobs", limit=limit).jobs]

    def watch_job(self, id: int, *, progress: Callable[[Job], object] | None = None) -> JobDetails:
        """Waits for a job to end, and raises JobError if it failed or was cancelled.

        An exception from `progress`, or a timeout, leaves the job running.
        """
        with closing(self._connection.follow("WatchJob", id=id)) as replies:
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
        return record(Job, self._connection.ask("CancelJob", id=id).job)
