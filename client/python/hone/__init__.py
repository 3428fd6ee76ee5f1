"""hone tunes kernels and runs them: for PyTorch in `hone.torch`, for ONNX Runtime in `hone.ort`, on
any arrays through `local`, and on a daemon through `connect`."""

import importlib
from types import ModuleType

from hone._cache import Cache
from hone._chain import Chain
from hone._client import Client, connect
from hone._errors import (
    DeadlineExceededError,
    Error,
    InvalidArgumentError,
    JobError,
    NotFoundError,
    ResourceExhaustedError,
    UnavailableError,
)
from hone._kernel_tuner.tuning import tune_kernel
from hone._local import Engine, local
from hone._records import (
    Attribute,
    Benchmark,
    Device,
    Entry,
    EntryDetails,
    Explanation,
    FailureGroup,
    Imported,
    Job,
    JobDetails,
    Miss,
    Misses,
    Operand,
    Operator,
    Quantization,
    Reply,
    StepReply,
    Task,
    TensorSpec,
    Trial,
    TuneProgress,
    TuneResult,
)
from hone._tensor import Step, Tensor

__all__ = [
    "Attribute",
    "Benchmark",
    "Cache",
    "Chain",
    "Client",
    "DeadlineExceededError",
    "Device",
    "Engine",
    "Entry",
    "EntryDetails",
    "Error",
    "Explanation",
    "FailureGroup",
    "Imported",
    "InvalidArgumentError",
    "Job",
    "JobDetails",
    "JobError",
    "Miss",
    "Misses",
    "NotFoundError",
    "Operand",
    "Operator",
    "Quantization",
    "Reply",
    "ResourceExhaustedError",
    "Step",
    "StepReply",
    "Task",
    "Tensor",
    "TensorSpec",
    "Trial",
    "TuneProgress",
    "TuneResult",
    "UnavailableError",
    "connect",
    "local",
    "tune_kernel",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("torch", "ort"):
        return importlib.import_module(f"hone.{name}")
    raise AttributeError(f"module 'hone' has no attribute {name!r}")
