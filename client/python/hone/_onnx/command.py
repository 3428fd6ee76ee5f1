"""The command line of hone-onnx."""

import argparse
import itertools
import math
import re
import sys
from collections.abc import Iterable
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from hone._errors import Error
from hone._onnx.rows import Sweep, summary
from hone._onnx.structure import Refused, declarations, prepare
from hone._onnx.values import open_dims
from hone._onnx.walk import walk

_MOST_COMBINATIONS = 1000


class _BadInput(Exception):
    """Ends the command with 2."""


def _dim(text: str) -> tuple[str, list[int]]:
    """A range stands for its ends and the powers of two between them."""
    name, _, parts = text.rpartition("=")
    sizes = []
    for part in parts.split(","):
        ends = re.fullmatch(r" *([0-9]{1,15}) *(?:(?:\.\.|[-:]) *([0-9]{1,15}) *)?", part)
        if not name or not ends or (first := int(ends[1])) > (last := int(ends[2] or first)):
            raise argparse.ArgumentTypeError(
                f"'{text}' is not NAME=N[,N]..., such as batch=1,8 or length=16..512"
            )
        sizes += [first, *(1 << i for i in range(50) if first < 1 << i < last), last]
    return name.strip(), sizes


def _count(text: str) -> int:
    if not re.fullmatch("0*[1-9][0-9]{0,3}", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a number from 1 to 9999")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hone-onnx",
        description="Tune a model's products, softmaxes and attention for ONNX Runtime, "
        "or write them as a sweep file.",
        epilog="Example: hone-onnx model.onnx --dim batch=1,8 --dim sequence=16..128 --tune",
    )
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    parser.add_argument(
        "--dim",
        type=_dim,
        action="append",
        default=[],
        metavar="NAME=N[,N]...",
        help="sizes for a dimension that the model leaves open; every combination is taken. "
        "A..B is A, B and the powers of two between",
    )
    tuning = parser.add_argument_group("to make the model faster in hone.ort.session")
    tuning.add_argument("--tune", action="store_true", help="tune it, check it and time it")
    tuning.add_argument(
        "--effort", choices=("rapid", "normal", "exhaustive"), help="default: rapid"
    )
    tuning.add_argument(
        "--threads", type=_count, metavar="N", help="the sessions' intra_op_num_threads"
    )
    tuning.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="NAME=FILE.npy",
        help="data for an input, in place of what hone-onnx makes up",
    )
    tuning.add_argument("--json", action="store_true", help="print the result as JSON")
    writing = parser.add_argument_group("to write a sweep file")
    writing.add_argument(
        "--dtype",
        choices=("f32", "f16", "bf16"),
        help="write this type in place of the model's floats",
    )
    writing.add_argument(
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


def _tune(arguments: argparse.Namespace) -> int:
    if arguments.output or arguments.dtype:
        raise _BadInput("--tune writes no sweep file, so it takes neither -o nor --dtype")
    if find_spec("onnxruntime") is None:
        _note("hone-onnx --tune needs the package onnxruntime: pip install onnxruntime")
        return 1
    from hone._onnx.tune_command import tune
    from hone._onnx.tuning import WrongOutput

    model = _load(arguments.model)
    try:
        tune(arguments, model, _combinations(model, arguments.dim))
    except Refused as error:
        raise _BadInput(f"{arguments.model}: {error}") from None
    except (Error, WrongOutput) as error:
        _note(f"hone-onnx: {error}")
        return 1
    return 0


def _write(arguments: argparse.Namespace) -> None:
    if arguments.json or arguments.input or arguments.threads or arguments.effort:
        raise _BadInput("--effort, --threads, --input and --json go with --tune")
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
    arguments = _parser().parse_args(words)
    try:
        if arguments.tune:
            return _tune(arguments)
        _write(arguments)
    except _BadInput as error:
        _note(f"hone-onnx: {error}")
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
