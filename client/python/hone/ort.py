"""hone's execution provider for ONNX Runtime. `hone-onnx MODEL --tune` decides what it takes."""

import os
import threading
from pathlib import Path
from typing import Any

import onnxruntime

from hone._errors import error_of
from hone._programs import programs

__all__ = ["PROVIDER", "library", "session"]

PROVIDER = "HoneExecutionProvider"

_PREFIX = f"ep.{PROVIDER.lower()}."
_registering = threading.Lock()


def library() -> Path:
    """The provider's shared library, which a C or C++ program can load too."""
    path = programs() / "libhone-onnxruntime.so"
    if not path.exists():
        raise error_of(
            "FAILED_PRECONDITION",
            "this hone was built without ONNX Runtime's headers, so it has no provider; "
            "see docs/onnx.md",
        )
    return path


def _devices(provider: str) -> list[Any]:
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == provider][:1]


def _add_provider(options: onnxruntime.SessionOptions) -> None:
    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < (1, 24):
        raise error_of(
            "FAILED_PRECONDITION",
            f"hone needs ONNX Runtime 1.24 or later, and this is {onnxruntime.__version__}",
        )
    with _registering:
        if not _devices(PROVIDER):
            onnxruntime.register_execution_provider_library(PROVIDER, str(library()))
    # Unless its own is named too, ONNX Runtime warns that it has kept some nodes.
    for provider in [PROVIDER] if options.has_providers() else [PROVIDER, "CPUExecutionProvider"]:
        options.add_provider_for_devices(_devices(provider), {})


def _setting(options: onnxruntime.SessionOptions, name: str) -> str:
    try:
        return str(options.get_session_config_entry(_PREFIX + name))
    except RuntimeError:
        return ""


def session(
    model: str | bytes | os.PathLike[str],
    sess_options: onnxruntime.SessionOptions | None = None,
    *,
    cache: str | os.PathLike[str] | None = None,
    trace: str | os.PathLike[str] | None = None,
    trial: str | os.PathLike[str] | None = None,
) -> onnxruntime.InferenceSession:
    """A session in which hone runs the nodes that it was measured to run faster.

    `model` is a path, or a model's bytes. hone's provider is added to `sess_options`, and the
    keywords are that provider's options.
    """
    options = sess_options or onnxruntime.SessionOptions()
    # A SessionOptions may serve several sessions, but ONNX Runtime takes a provider only once.
    if not _setting(options, "threads"):
        _add_provider(options)
    threads = str(max(options.intra_op_num_threads, 0))
    for name, given in {"threads": threads, "cache": cache, "trace": trace, "trial": trial}.items():
        if _setting(options, name) != (value := os.fspath(given or "")):
            options.add_session_config_entry(_PREFIX + name, value)
    return onnxruntime.InferenceSession(model, options)
