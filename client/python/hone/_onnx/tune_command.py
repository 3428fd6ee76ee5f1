"""hone-onnx --tune: reads any inputs, shows the progress, and prints the result."""

import argparse
import json
import sys
from typing import Any

import numpy as np
import onnx
import onnxruntime

from hone._onnx.feeds import Feed, feed_for, worked_out
from hone._onnx.rows import one_line, summary
from hone._onnx.structure import Refused
from hone._onnx.tuning import RUNTIME, Run, Tuning

_BAR = 30


class _Progress:
    """A bar on a terminal, and elsewhere a line for each stage."""

    stage = ""

    def __call__(self, stage: str, fraction: float) -> None:
        if sys.stderr.isatty():
            bar = (
                f"[{'#' * round(_BAR * fraction):{_BAR}}] {fraction:4.0%} {stage}" if stage else ""
            )
            print(f"\r{bar}\x1b[K", end="", file=sys.stderr, flush=True)
        elif stage and stage != self.stage:
            print(stage, file=sys.stderr)
        self.stage = stage


def _given_inputs(model: onnx.ModelProto, pairs: list[str]) -> Feed:
    names, feed = [info.name for info in model.graph.input], {}
    for name, _, path in (pair.partition("=") for pair in pairs):
        if name not in names or not path:
            raise Refused(f"--input needs NAME=FILE.npy, with a NAME among {', '.join(names)}")
        try:
            feed[name] = np.load(path)
        except (OSError, ValueError, EOFError) as error:
            raise Refused(f"--input {name}: cannot read {path} as a .npy file: {error}") from None
    return feed


def _runs(arguments: argparse.Namespace, model: onnx.ModelProto, combinations: list[Any]) -> Any:
    given = _given_inputs(model, arguments.input)
    # Sizes that were listed for a sum go with the sizes that add up to them.
    agreeing = [x for x in combinations if all(worked_out(y, x) in (None, x[y]) for y in x)]
    runs = [Run(dims, feed_for(model, dims, given)) for dims in agreeing or combinations]
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    sizes = ""
    try:
        plain = onnxruntime.InferenceSession(arguments.model, options, ["CPUExecutionProvider"])
        for run in runs:
            sizes = f" with {run.sizes or 'its inputs'} (see --dim and --input)"
            plain.run(None, run.feed)
    except Exception as error:  # ONNX Runtime's errors have no other base
        raise Refused(f"ONNX Runtime cannot run it{sizes}: {error}") from None
    return runs


def _report(tuning: Tuning) -> dict[str, Any]:
    runs = [
        {
            "dims": run.dims,
            "before_ms": run.before_us / 1e3,
            "after_ms": run.after_us / 1e3,
            "output_difference": run.difference,
            "problems": [
                {
                    "problem": row.problem,
                    "nodes": list(dict.fromkeys(row.nodes)),
                    "count": len(row.nodes),
                    "share": row.rival,
                    "before_ms": row.rival * run.before_us / 1e3,
                    "hone_ms": row.own * run.before_us / 1e3,
                    "runner": "hone" if row.is_taken else "onnxruntime",
                }
                for row in sorted(run.rows, key=lambda row: -row.rival)
            ],
        }
        for run in tuning.runs
    ]
    totals = {key: sum(run[key] for run in runs) for key in ("before_ms", "after_ms")}  # type: ignore[misc]
    return {**totals, "nodes_taken": tuning.nodes_taken, "runtime": RUNTIME, "runs": runs}


def _print(report: dict[str, Any]) -> None:
    for run in report["runs"]:
        sizes = one_line(
            " ".join(f"{name}={size}" for name, size in run["dims"].items()) or "model"
        )
        before, after, difference = run["before_ms"], run["after_ms"], run["output_difference"]
        print(f"{sizes}: {before:.4g} ms before, {after:.4g} ms after ({before / after:.2f}x)")
        if difference is None:
            print("  outputs are not checked, since they change from run to run")
        else:
            print(f"  outputs differ from ONNX Runtime's by {difference:.1e} of their size")
        heading = "share  count  before ms  hone ms  run by       problem, and its nodes"
        print(" ", heading if run["problems"] else "this run has no node that hone can take")
        for row in run["problems"]:
            print(
                f"  {row['share']:5.1%}{row['count']:7}{row['before_ms']:11.3f}"
                f"{row['hone_ms']:9.3f}  {row['runner']:13}{row['problem']}\n"
                f"{'':51}{summary(row['nodes'])}"
            )
        print()
    print("before_ms {before_ms:.4g}\nafter_ms {after_ms:.4g}".format(**report))
    print("nodes_taken", report["nodes_taken"])


def tune(arguments: argparse.Namespace, model: onnx.ModelProto, combinations: list[Any]) -> None:
    progress = _Progress()
    tuning = Tuning(
        arguments.model, _runs(arguments, model, combinations), arguments.threads, progress
    )
    try:
        tuning.run(arguments.effort or "rapid")
    finally:
        progress("", 1)
    report = _report(tuning)
    print(json.dumps(report, indent=2)) if arguments.json else _print(report)
