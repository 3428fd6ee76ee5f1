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
    for provider in (PROVIDER, "CPUExecutionProvider"):
        options.add_provider_for_devices(_devices(provider), {})


def _setting(options: onnxruntime.SessionOptions, name: str) -> str | None:
    try:
        return str(options.get_session_config_entry(_PREFIX + name))
    except RuntimeError:
        return None


def session(
    model: str | bytes | os.PathLike[str],
    sess_options: onnxruntime.SessionOptions | None = None,
    **settings: str | int | os.PathLike[str],
) -> onnxruntime.InferenceSession:
    """A session in which hone runs the nodes that it was measured to run faster.

    `model` is a path, or a model's bytes. hone's provider is added to `sess_options`, and
    `settings` are that provider's options, such as `cache`.
    """
    options = sess_options or onnxruntime.SessionOptions()
    settings.setdefault("threads", options.intra_op_num_threads)
    # A SessionOptions may serve several sessions, but ONNX Runtime takes a provider only once.
    if _setting(options, "threads") is None:
        _add_provider(options)
    for name, value in settings.items():
        if _setting(options, name) != str(value):
            options.add_session_config_entry(_PREFIX + name, str(value))
    return onnxruntime.InferenceSession(model, options)
