"""The files of a user's kernel, which the client gathers since the daemon opens none."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hone._connection import FilePath, read_file

_INCLUDE = re.compile(
    rb'^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*include[ \t]*["<]([^">\r\n]+)', re.MULTILINE
)
_FOLDER = re.compile(r"(?:^| )(?:-I|--include-path=) *(.+?)(?= -|$)")


@dataclass(frozen=True)
class KernelFiles:
    """As SendKernelRequest has them."""

    spec: Path
    source: Path | None
    contents: dict[Path, bytes]


def path_from(folder: Path, name: object) -> Path:
    return Path(os.path.normpath(folder / str(name).replace("\\", "/")))


def looks_like_spec(path: Path) -> bool:
    is_json = path.suffix.lower() == ".json" and os.path.isfile(path)
    return is_json and b"KernelSpecification" in read_file(path)


def _member(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def gather(named: FilePath, made: dict[Path, bytes] | None = None) -> KernelFiles:
    """`made` holds files that are on no disk. What is missing is left for the daemon to explain."""
    folder = Path(named).absolute().parent.resolve()
    spec = folder / Path(named).name
    contents = dict(made or {spec: read_file(named)})

    def read(path: Path) -> bool:
        if path not in contents and os.path.isfile(path):
            contents[path] = read_file(path)
        return path in contents

    try:
        kernel = _member(json.loads(contents[spec]), "KernelSpecification")
    except (ValueError, RecursionError):
        kernel = None
    for key in ("Arguments", "ReferenceArguments"):
        for argument in _items(_member(kernel, key)):
            if _member(argument, "FillType") == "BinaryRaw":
                read(path_from(folder, _member(argument, "DataSource")))
    places = (folder, folder.parent, Path.cwd())
    source = next(filter(read, (path_from(x, _member(kernel, "KernelFile")) for x in places)), None)

    options = " ".join(map(str, _items(_member(kernel, "CompilerOptions"))))
    folders = [path_from(folder, name.strip()) for name in _FOLDER.findall(options)]
    # CUDA's own headers are for the compiler to find.
    folders = [folder, *(x for x in folders if not (x / "cuda_runtime.h").exists())]
    files = [source] if source else []
    for file in files:
        for name in _INCLUDE.findall(contents[file].replace(b"\r", b"\n")):
            found = (path_from(x, os.fsdecode(name)) for x in (file.parent, *folders))
            files += [path for path in dict.fromkeys(found) if path not in files and read(path)]
    return KernelFiles(spec, source, contents)
