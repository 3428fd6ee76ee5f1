"""What the daemon's replies hold. The fields are those of proto/hone/v1/, which documents each.

An enum is its word on the command line, such as "tuned", and a field that is absent is None.
"""

import dataclasses
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any, TypeVar

from hone._protocol import Message, enum_words


@dataclass(frozen=True)
class Quantization:
    """A stored integer q means scale * (q - zero_point)."""

    scale: float
    zero_point: int


@dataclass(frozen=True)
class StepReply:
    """How one operator ran."""

    config: str
    origin: str
    kernel_us: float
    entry_id: str
    tuning_queued: bool


@dataclass(frozen=True)
class Reply:
    """How a call ran. A chain has its last step's config and origin, and the sum of the times."""

    device: str
    config: str
    origin: str
    kernel_us: float
    quantization: Quantization | None
    entry_id: str
    tuning_queued: bool
    steps: tuple[StepReply, ...]


@dataclass(frozen=True)
class Device:
    """A processor that runs kernels."""

    id: str
    name: str
    driver: str
    vendor: str
    model: str
    is_gpu: bool
    compute_units: int
    isa: str
    memory_bytes: int
    features: tuple[str, ...]
    resident_bytes: int
    resident_limit_bytes: int


@dataclass(frozen=True)
class Operand:
    """An input of an operator. An optional one is a keyword, in lower case."""

    name: str
    help: str
    optional: bool


@dataclass(frozen=True)
class Attribute:
    """An option of an operator. Its keyword has underscores for the dashes."""

    name: str
    type: str
    default_value: str
    help: str


@dataclass(frozen=True)
class Operator:
    """What the daemon can compute."""

    name: str
    summary: str
    operands: tuple[Operand, ...]
    attributes: tuple[Attribute, ...]
    results: tuple[str, ...]


@dataclass(frozen=True)
class TensorSpec:
    """An input or a result of a problem."""

    name: str
    dtype: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Explanation:
    """What would serve a problem."""

    device: str
    config: str
    origin: str
    output_shape: tuple[int, ...]
    quantization: Quantization | None
    entry_id: str
    problem: str
    outputs: tuple[TensorSpec, ...] = ()


@dataclass(frozen=True)
class Benchmark:
    """The median time of a config whose result was verified."""

    device: str
    config: str
    origin: str
    kernel_us: float
    bytes_moved: int
    flops: float


@dataclass(frozen=True)
class TuneProgress:
    """A trial that just ended."""

    fraction: float
    trials: int
    config: str
    kernel_us: float
    failure: str
    best_config: str
    best_us: float


@dataclass(frozen=True)
class FailureGroup:
    """Trials that failed for one cause."""

    count: int
    reason: str
    config: str


@dataclass(frozen=True)
class TuneResult:
    """The end of a tuning."""

    device: str
    config: str
    kernel_us: float
    default_config: str
    default_us: float
    trials: int
    failures: int
    entry_id: str
    pinned_config: str
    noisy: bool = False
    checked_against: str = ""
    failure_groups: tuple[FailureGroup, ...] = ()


@dataclass(frozen=True)
class Job:
    """A sweep, or the background tuning of a miss."""

    id: int
    kind: str
    state: str
    label: str
    device: str
    tasks: int
    tasks_done: int
    fraction: float
    seconds_left: float | None
    current_problem: str
    requests: int
    error: str
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True)
class Task:
    """One problem of a job, or one row of a sweep file."""

    line: int
    name: str
    problem: str
    device: str
    state: str
    config: str
    kernel_us: float
    default_us: float
    trials: int
    error: str
    noisy: bool = False


@dataclass(frozen=True)
class JobDetails:
    """A job, with its tasks once it has finished."""

    job: Job
    tasks: tuple[Task, ...]


@dataclass(frozen=True)
class Entry:
    """What is known of one problem on one hardware model."""

    id: str
    device: str
    device_name: str
    device_model: str
    problem: str
    config: str
    kernel_us: float
    default_config: str
    default_us: float
    driver: str
    stale: bool
    pinned: bool
    tuned_at: datetime | None
    noisy: bool = False
    name: str = ""


@dataclass(frozen=True)
class Trial:
    """One run of one config."""

    id: str
    config: str
    purpose: str
    outcome: str
    reason: str
    kernel_us: float
    seconds: float
    driver: str
    stale: bool
    imported: bool
    ended_at: datetime


@dataclass(frozen=True)
class EntryDetails:
    """An entry with its trials, oldest first."""

    entry: Entry
    trials: tuple[Trial, ...]


@dataclass(frozen=True)
class Imported:
    """What an import added, or would add."""

    entries: int
    new_entries: int
    new_trials: int
    new_verdicts: int
    new_pins: int


@dataclass(frozen=True)
class Miss:
    """A problem that was asked for while it was not tuned."""

    device: str
    device_name: str
    problem: str
    requests: int
    last_at: datetime


class Misses(list[Miss]):
    """Most used first. `sweep_file` has the same problems as CSV, and Client.sweep takes either."""

    sweep_file: str


_Record = TypeVar("_Record")
_NESTED: dict[str, type] = {
    kind.__name__: kind
    for kind in (Quantization, Job, Task, Entry, Trial, Operand, Attribute, FailureGroup)
}
_NESTED["Tensor"] = TensorSpec
_WIRE_NAMES = {"quantization": "output_quantization"}


def _item(field: Any, value: Any) -> Any:
    if field.enum_type is not None:
        return enum_words(field.enum_type).get(value, str(value))
    if field.message_type is None:
        return value
    if field.message_type.name == "Timestamp":
        return datetime.fromtimestamp(value.seconds + value.nanos / 1e9, timezone.utc)
    return record(_NESTED[field.message_type.name], value)


def _value(source: Message, name: str) -> Any:
    name = _WIRE_NAMES.get(name, name)
    field, value = source.DESCRIPTOR.fields_by_name[name], getattr(source, name)
    if hasattr(value, "extend"):
        return tuple(_item(field, item) for item in value)
    if (field.message_type or field.containing_oneof) and not source.HasField(name):
        return None
    return _item(field, value)


def record(kind: type[_Record], source: Message) -> _Record:
    fields = dataclasses.fields(kind)  # type: ignore[arg-type]
    return kind(*(_value(source, field.name) for field in fields))


def reply_of(source: Message) -> Reply:
    """Takes the reply of Execute or of ExecuteChain."""
    steps = tuple(record(StepReply, step) for step in getattr(source, "steps", [source]))
    return Reply(
        device=source.device,
        config=steps[-1].config,
        origin=steps[-1].origin,
        kernel_us=source.kernel_us,
        quantization=_value(source, "quantization"),
        entry_id=steps[-1].entry_id,
        tuning_queued=any(step.tuning_queued for step in steps),
        steps=steps,
    )
