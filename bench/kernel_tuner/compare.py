"""How long hone and Kernel Tuner take to find a config within 3% of the best, on the convolution of
the tutorial.

Every config is timed first, to know which those are. Each run is then a new process with empty
compiler caches, which makes the same call of either tuner's `tune_kernel`. Its time is from that
call until the fastest config that it has seen, by its own timings, is one of them.
"""

import argparse
import importlib
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

EXAMPLES = Path(__file__).resolve().parents[2] / "docs/examples"
FILTER = 11
WITHIN = 1.03
STRATEGIES = (
    "genetic_algorithm",
    "dual_annealing",
    "bayes_opt",
    "simulated_annealing",
    "greedy_ils",
    "pso",
    "diff_evo",
    "mls",
    "random_sample",
)

SPACE = json.loads((EXAMPLES / "convolution.json").read_text())["ConfigurationSpace"]
PARAMETERS = {
    "block_size_x": [16, 32, 64, 128, 256],
    "block_size_y": [1, 2, 4, 8, 16],
    "tile_x": [1, 2, 4],
    "tile_y": [1, 2, 4, 8],
    "use_local": [0, 1],
    "unroll": [0, 1],
}


def name_of(result: dict[str, Any]) -> str:
    return ",".join(str(result[name]) for name in PARAMETERS)


def prepare(args: argparse.Namespace, tuner: str) -> Callable[..., Any]:
    """The tuner's `tune_kernel` with the problem filled in."""
    random = np.random.default_rng(1)
    size, padded = args.size, args.size + FILTER - 1
    image = random.random((padded, padded), np.float32)
    weights = random.random((FILTER, FILTER), np.float32)
    answer = np.zeros((size, size), np.float32)
    for (i, j), weight in np.ndenumerate(weights):
        answer += weight * image[i : i + size, j : j + size]
    arguments = [np.zeros_like(answer), image, weights, np.int32(size), np.int32(size)]
    source = (EXAMPLES / ("convolution.cu" if args.cuda else "convolution.cl")).read_text()
    tune_kernel = importlib.import_module(tuner).tune_kernel
    return lambda **options: tune_kernel(
        "convolution",
        source,
        (size, size),
        arguments,
        PARAMETERS,
        grid_div_x=["block_size_x", "tile_x"],
        grid_div_y=["block_size_y", "tile_y"],
        restrictions=[condition["Expression"] for condition in SPACE["Conditions"]],
        answer=[answer, None, None, None, None],
        atol=1e-3,
        lang="cupy" if args.cuda else "OpenCL",
        cmem_args={"filter": weights} if args.cuda else None,
        quiet=True,
        **options,
    )


def search(args: argparse.Namespace) -> None:
    """One run. It prints its seconds, unless its strategy ends or time is up first."""
    tuner, strategy, seed, limit, *good = args.search
    tune = prepare(args, tuner)
    best = math.inf

    def watch(result: dict[str, Any]) -> int:
        nonlocal best
        seconds = time.monotonic() - start
        has_arrived = result["time"] < best and name_of(result) in good
        best = min(best, result["time"])
        if has_arrived or seconds > float(limit):
            print(f"seconds {seconds}" if has_arrived else "", flush=True)
            os._exit(0)
        return 0

    start = time.monotonic()
    tune(
        strategy=strategy,
        strategy_options={"max_fevals": 10**6},
        seed=int(seed),
        metrics={"_": watch},
    )


def in_new_process(args: argparse.Namespace, *words: object) -> str:
    with tempfile.TemporaryDirectory() as folder:
        caches = ("XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUDA_CACHE_PATH", "CUPY_CACHE_DIR")
        environment = {**os.environ, **dict.fromkeys(caches, folder), "HONE_CACHE": ""}
        problem = ["--size", args.size, *["--cuda"] * args.cuda]
        command = list(map(str, [sys.executable, __file__, *problem, *words]))
        return subprocess.run(command, env=environment, text=True, stdout=subprocess.PIPE).stdout


def runs_of(
    args: argparse.Namespace, tuner: str, strategy: str, limit: float, good: list[str]
) -> float:
    """Prints a row of the table, and returns its median. It stops once that must pass `limit`."""
    times: list[float] = []
    while len(times) < args.runs and 2 * times.count(math.inf) <= args.runs:
        output = in_new_process(args, "--search", tuner, strategy, len(times) + 1, limit, *good)
        times.append(float(output.rpartition("seconds ")[2]) if "seconds " in output else math.inf)
    median = statistics.median(times + [math.inf] * (args.runs - len(times)))
    cells = [f"{x:.1f}" if math.isfinite(x) else f">{limit:.1f}" for x in (median, *times)]
    print(f"| {tuner} | {strategy} | {cells[0]} | {', '.join(cells[1:])} |", flush=True)
    return median


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuda", action="store_true", help="on cuda:0; Kernel Tuner needs CuPy")
    parser.add_argument("--size", type=int, default=1024, help="the image's width and height")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--limit", type=float, default=300, help="seconds for one run")
    parser.add_argument("--strategies", nargs="+", default=STRATEGIES, help="Kernel Tuner's")
    parser.add_argument("--times", type=Path, help="a file that keeps every config's time")
    parser.add_argument("--search", nargs="+", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.search:
        return search(args)

    if args.times and args.times.exists():
        times = json.loads(args.times.read_text())
    else:
        times = {name_of(x): x["time"] for x in prepare(args, "hone")()[0]}
        if args.times:
            args.times.write_text(json.dumps(times))
    good = [name for name, value in times.items() if value <= WITHIN * min(times.values())]
    print(f"{len(good)} of {len(times)} configs are within 3% of {min(times.values()):.3f} ms.\n")
    print("| tuner | strategy | median seconds | each run |\n| --- | --- | ---: | --- |")
    ours = runs_of(args, "hone", "bayes_opt", args.limit, good)
    theirs = args.limit
    for strategy in args.strategies:
        theirs = min(theirs, runs_of(args, "kernel_tuner", strategy, theirs, good))
    print(f"\nhone takes {ours / theirs:.2f} of the time of Kernel Tuner's best strategy.")


if __name__ == "__main__":
    main()
