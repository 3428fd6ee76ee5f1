"""hone tunes kernels and runs them: for PyTorch in `hone.torch`, for ONNX Runtime in `hone.ort`, on
any arrays through `local`, and on a daemon through `connect`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hone._api import *  # noqa: F403

_SUBMODULES = ["ort", "torch"]


def __getattr__(name: str) -> Any:
    """Imports wait for their first use. gRPC alone takes 20 MiB, and `hone.ort` does without it."""
    if name in _SUBMODULES:
        return importlib.import_module(f"hone.{name}")
    if name == "__all__" or not name.startswith("_"):
        api = importlib.import_module("hone._api")
        globals().update({x: getattr(api, x) for x in ["__all__", *api.__all__]})
    if name not in globals():
        raise AttributeError(f"module 'hone' has no attribute {name!r}")
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*__getattr__("__all__"), *globals()})
