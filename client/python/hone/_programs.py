"""Where the programs and libraries that come with the package are."""

import functools
import importlib.util
import os
import shutil
import sys
from pathlib import Path

from hone._errors import error_of

MODULE = "hone_native.abi3.so"


@functools.cache
def programs() -> Path:
    """The folder of hone-worker and the module: the binary wheel's own, or else one in $PATH."""
    folder = Path(__file__).parent / "_bundle/bin"
    if not folder.exists() and (worker := shutil.which("hone-worker")):
        folder = Path(worker).resolve().parent
    if not (folder / MODULE).exists():
        raise error_of(
            "FAILED_PRECONDITION",
            "this is hone's client alone, without the engine; install the binary wheel, "
            "or put build/bin in $PATH",
        )
    # PyTorch and CuPy bring NVRTC as a package. The oldest one suits the most drivers.
    nvidia = importlib.util.find_spec("nvidia")
    roots = (nvidia and nvidia.submodule_search_locations) or []
    found = [file for root in roots for file in Path(root).glob("*/lib/libnvrtc.so.1[2-9]")]
    if found:
        os.environ.setdefault("HONE_NVRTC", str(min(found, key=lambda file: file.name)))
    return folder


def run_program() -> None:
    """The wheel's commands `hone` and `honed`."""
    os.execv(programs() / Path(sys.argv[0]).name, sys.argv)
