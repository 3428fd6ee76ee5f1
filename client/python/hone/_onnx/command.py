"""The command line of hone-onnx."""

import argparse
import itertools
import math
import re
import sys
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from hone._onnx.rows import Sweep, summary
from hone._onnx.structure import Refused, declarations, prepare
from hone._onnx.values import open_dims
from hone._onnx.walk import walk

_MOST_COMBINATIONS = 1000


class _BadInput(Exception):
    """Ends the command with 2."""


def _dim(text: str) -> tuple[str, list[int]]:
    name, _, sizes = text.rpartition("=")
    if not name or not re.fullmatch(r" *[0-9]{1,15} *(, *[0-9]{1,15} *)*", sizes):
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=N[,N]..., such as batch=1,8")
    return name.strip(), [int(size) for size in sizes.split(",")]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hone-onnx",
        description="Write a sweep file of a model's products, softmaxes and attention.",
        epilog="Example: hone-onnx model.onnx --dim batch=1,8 --dim sequence=128 -o model.csv",
    )
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    parser.add_argument(
        "--dim",
        type=_dim,
        action="append",
        default=[],
        metavar="NAME=N[,N]...",
        help="sizes for a dimension that the model leaves open; every combination is taken",
    )
    parser.add_argument(
        "--dtype",
        choices=("f32", "f16", "bf16"),
        help="write this type in place of the model's floats",
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE.csv", help="default: standard output"
    )
    parser.add_argument("--version", action="version", version=metadata.version("hone-client"))
    return parser


def _load(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except OSError as error:
        raise _BadInput(f"cannot read {path}: {error.strerror}") from None
    except DecodeError:
        raise _BadInput(f"{path} is not an ONNX model, or is cut short") from None
    if not model.HasField("graph"):
        raise _BadInput(f"{path} is not an ONNX model: it has no graph")
    return model


def _open_dims(infos: Iterable[onnx.ValueInfoProto]) -> list[str]:
    return list(dict.fromkeys(name for info in infos for name in open_dims(info)))


def _combinations(
    model: onnx.ModelProto, dims: list[tuple[str, list[int]]]
) -> list[dict[str, int]]:
    sizes: dict[str, list[int]] = {}
    for name, given in dims:
        if name not in _open_dims(declarations(model)):
            known = ", ".join(_open_dims(model.graph.input)) or "none"
            raise _BadInput(f"--dim {name}: no such dimension; the inputs leave open {known}")
        sizes[name] = list(dict.fromkeys(sizes.get(name, []) + given))
    if (count := math.prod(map(len, sizes.values()))) > _MOST_COMBINATIONS:
        raise _BadInput(f"--dim makes {count} combinations, and the limit is {_MOST_COMBINATIONS}")
    return [dict(zip(sizes, picks, strict=True)) for picks in itertools.product(*sizes.values())]


def _note(text: str) -> None:
    """A model's names may hold control characters, which must not reach a terminal."""
    print("".join(c if c.isprintable() else ascii(c)[1:-1] for c in text), file=sys.stderr)


def _write(arguments: argparse.Namespace) -> None:
    model, sweep = _load(arguments.model), Sweep(arguments.dtype)
    combinations = _combinations(model, arguments.dim)
    try:
        prepare(model)
        for dims in combinations:
            for visit in walk(model, dims):
                sweep.add(visit)
    except Refused as error:
        raise _BadInput(f"{arguments.model}: {error}") from None
    except RecursionError:
        raise _BadInput(f"{arguments.model}: its functions are nested too deeply") from None
    except (LookupError, ValueError, TypeError, ArithmeticError) as error:
        raise _BadInput(f"{arguments.model} is not a valid model: {error!r}") from error
    for reason, labels in sweep.skipped.items():
        _note(f"skipped {summary(labels)}: {reason}")
    if not sweep.rows:
        raise _BadInput(f"{arguments.model} gives no problem to tune")
    if arguments.output is None:
        sys.stdout.buffer.write(sweep.csv().encode())
    else:
        try:
            arguments.output.write_bytes(sweep.csv().encode())
        except OSError as error:
            raise _BadInput(f"cannot write {arguments.output}: {error.strerror}") from None
    nodes = {label for labels in sweep.rows.values() for label in labels}
    _note(f"problems: {len(sweep.rows)}, from nodes: {len(nodes)}")


def run(words: list[str]) -> int:
    try:
        _write(_parser().parse_args(words))
    except _BadInput as error:
        _note(f"hone-onnx: {error}")
        return 2
    return 0
