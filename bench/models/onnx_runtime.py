"""Tunes ONNX models with hone-onnx, and times them in ONNX Runtime, alone and with hone."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnx_cases import CASES, Case, Sizes

import hone

ROUNDS, LEAST_SECONDS = 21, 4
MOST_ERROR = 2

# In a process of its own, which has imported nothing else.
MEMORY = """
import re, sys, numpy, onnxruntime
model, inputs, way = sys.argv[1:]
if way == "hone":
    import hone
session = hone.ort.session(model) if way == "hone" else onnxruntime.InferenceSession(model)
session.run(None, dict(numpy.load(inputs)))
print(*re.findall(r"Vm(?:HWM|RSS):\\s*(\\d+)", open("/proc/self/status").read()))
"""


def options() -> onnxruntime.SessionOptions:
    """The defaults, but that idle threads stop as a run ends, so as not to slow the other's run."""
    made = onnxruntime.SessionOptions()
    made.add_session_config_entry("session.force_spinning_stop", "1")
    return made


def mebibytes(path: Path, feed: dict[str, Any], way: str) -> dict[str, float]:
    with tempfile.NamedTemporaryFile(suffix=".npz") as inputs:
        np.savez(inputs.name, **feed)
        words = subprocess.check_output([sys.executable, "-c", MEMORY, path, inputs.name, way])
    return {key: int(x) / 1024 for key, x in zip(("peak", "resident"), words.split(), strict=True)}


def measure(case: Case, path: Path, sizes: Sizes) -> dict[str, Any]:
    inputs, exact = case.sample(sizes)
    feed = {name: x.contiguous().numpy() for name, x in inputs.items()}
    ways = {
        "alone": onnxruntime.InferenceSession(path, options(), ["CPUExecutionProvider"]),
        "hone": hone.ort.session(path, options()),
    }
    found = {}
    for name, session in ways.items():
        error = (torch.tensor(session.run(None, feed)[0]) - exact).norm() / exact.norm()
        found[name] = {"error": float(error), **mebibytes(path, feed, name)}
    times: dict[str, list[float]] = {name: [] for name in ways}
    while len(times["hone"]) < ROUNDS or sum(times["alone"]) < LEAST_SECONDS:
        for name, session in ways.items():
            start = time.perf_counter()
            session.run(None, feed)
            times[name].append(time.perf_counter() - start)
    return {name: {"ms": statistics.median(times[name]) * 1e3, **found[name]} for name in ways}


def main() -> None:
    parser = argparse.ArgumentParser("bench/models/onnx_runtime.py", description=__doc__)
    parser.add_argument("--only", action="append", help="models whose name has this; repeatable")
    parser.add_argument("--effort", default="rapid", help="of hone's tuning (default: rapid)")
    parser.add_argument("--no-tuning", action="store_true", help="use the cache as it is")
    parser.add_argument("--folder", type=Path, default=Path("build/models"), help="for exports")
    parser.add_argument("--json", type=Path, help="also write every figure there")
    arguments = parser.parse_args()
    names = [name for name in CASES if any(part in name for part in arguments.only or [""])]
    if not names:
        parser.error(f"no model matches; they are: {'; '.join(CASES)}")

    torch.set_grad_enabled(False)
    print(
        "| model | sizes | tuned | alone, ms | with hone | speed ÷ | error ÷ | memory ÷ | peak ÷ |"
    )
    print("| --- |" + " --- |" * 2 + " ---: |" * 6)
    results = []
    for name in names:
        case, folder = CASES[name], arguments.folder / name
        folder.mkdir(parents=True, exist_ok=True)
        path = case.file(folder)
        for sizes in [] if arguments.no_tuning else case.tuned:
            command = ["hone-onnx", str(path), "--tune", "--effort", arguments.effort]
            dims = [f"--dim={dim}={size}" for dim, size in sizes.items()]
            subprocess.run(command + dims, check=True, stdout=sys.stderr)
        for sizes in case.tuned + case.untuned:
            found, tuned = measure(case, path, sizes), sizes in case.tuned
            results.append({"model": name, "sizes": sizes, "tuned": tuned, **found})
            alone, own = found.values()
            ratios = [
                alone["ms"] / own["ms"],
                *(own[x] / alone[x] for x in ("error", "resident", "peak")),
            ]
            cells = [name, "x".join(map(str, sizes.values())), "yes" if tuned else "no"]
            cells += [f"{alone['ms']:.4g}", f"{own['ms']:.4g}", *(f"{x:.2f}" for x in ratios)]
            print(f"| {' | '.join(cells)} |", flush=True)
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=2))
    if any(not x["hone"]["error"] <= MOST_ERROR * x["alone"]["error"] for x in results):
        sys.exit(f"hone's error is over {MOST_ERROR} times ONNX Runtime's")


main()
