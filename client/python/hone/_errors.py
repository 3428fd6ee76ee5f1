"""The exceptions that the client raises."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hone._records import JobDetails


class Error(Exception):
    """A failed call. `message` names the cause, and `code` is the name of a gRPC status code."""

    code = "UNKNOWN"

    @property
    def message(self) -> str:
        return str(self)


class InvalidArgumentError(Error, ValueError):
    """The request is wrong, whether the daemon or the client found that out."""

    code = "INVALID_ARGUMENT"


class NotFoundError(Error):
    """The daemon knows no such device, entry, job or handle."""

    code = "NOT_FOUND"


class ResourceExhaustedError(Error):
    """The request is past one of the daemon's limits."""

    code = "RESOURCE_EXHAUSTED"


class UnavailableError(Error):
    """The daemon cannot be reached, or is stopping."""

    code = "UNAVAILABLE"


class DeadlineExceededError(Error):
    """The call took longer than the client's timeout."""

    code = "DEADLINE_EXCEEDED"


class JobError(Error):
    """A job failed or was cancelled. `details` has every task, those that were tuned included."""

    code = "ABORTED"
    details: JobDetails


# A JobError needs its details, which a status code does not bring.
_BY_CODE = {kind.code: kind for kind in Error.__subclasses__() if kind is not JobError}


def error_of(code: str, message: str) -> Error:
    error = _BY_CODE.get(code, Error)(message)
    error.code = code
    return error
