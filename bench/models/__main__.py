"""Times whole models under PyTorch and under hone, side by side, and checks their outputs."""

import argparse
import copy
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from cases import CASES, Case

import hone

TURN_SECONDS = 0.1
MOST_ERROR = 2


def seconds_a_call(function: Callable[[], Any], calls: int, device: str) -> float:
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    wait()
    start = time.perf_counter()
    for _ in range(calls):
        function()
    wait()
    return (time.perf_counter() - start) / calls


def measure(case: Case, arguments: argparse.Namespace) -> dict[str, Any]:
    device, effort = arguments.device, arguments.effort
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.device(device):
        model = case()
    own = model
    if arguments.bits:
        own = hone.torch.quantize(copy.deepcopy(model), arguments.bits, arguments.group)
    exact = copy.deepcopy(model).double()()
    options: dict[str, Any] = {"triton.cudagraphs": device == "cuda"}
    ways = {
        "eager": model,
        "inductor": torch.compile(model, options=options),
        "hone": torch.compile(own, backend="hone", options={**options, "effort": effort}),
    }
    errors, calls = {}, {}
    for name, way in ways.items():
        for _ in range(3):
            errors[name] = float((way().double() - exact).norm() / exact.norm())
        calls[name] = 1 + int(TURN_SECONDS / seconds_a_call(way, 1, device))
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(arguments.rounds):
        for name, way in ways.items():
            way()
            times[name].append(seconds_a_call(way, calls[name], device) * 1e3)
    return {"ms": {name: statistics.median(each) for name, each in times.items()}, "error": errors}


def main() -> None:
    parser = argparse.ArgumentParser("bench/models", description=__doc__)
    parser.add_argument("--device", choices=CASES, default="cpu")
    parser.add_argument("--only", action="append", help="models whose name has this; repeatable")
    parser.add_argument("--effort", default="rapid", help="of hone's tuning (default: rapid)")
    parser.add_argument("--bits", type=int, help="quantise hone's model alone, to 4 or 8")
    parser.add_argument("--group", type=int, default=32, help="with --bits (default: 32)")
    parser.add_argument("--rounds", type=int, default=15, help="turns of each way (default: 15)")
    parser.add_argument("--report", action="store_true", help="also print hone.torch.report()")
    parser.add_argument("--json", type=Path, help="also write every figure there")
    arguments = parser.parse_args()
    cases = CASES[arguments.device]
    names = [name for name in cases if any(part in name for part in arguments.only or [""])]
    if not names:
        parser.error(f"no model matches; they are: {'; '.join(cases)}")

    torch.set_grad_enabled(False)
    print(
        "| model | eager, ms | torch.compile | hone | speed ÷ eager | ÷ compile | error ÷ eager |"
    )
    print("| --- |" + " ---: |" * 6)
    results, ratios = {}, []
    for name in names:
        results[name] = measure(cases[name], arguments)
        ms, error = results[name].values()
        ratios.append(
            [ms["eager"] / ms["hone"], ms["inductor"] / ms["hone"], error["hone"] / error["eager"]]
        )
        cells = [f"{x:.4g}" for x in ms.values()] + [f"{x:.2f}" for x in ratios[-1]]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    means = [f"{statistics.geometric_mean(column):.2f}" for column in zip(*ratios, strict=True)]
    print(f"| geometric mean | | | | {' | '.join(means)} |")
    if arguments.report:
        print(f"\n{hone.torch.report()}")
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=2))
    if not arguments.bits and not all(row[-1] <= MOST_ERROR for row in ratios):
        sys.exit(f"hone's error is over {MOST_ERROR} times PyTorch's")


main()
