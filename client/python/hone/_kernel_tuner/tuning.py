"""The call itself, and its results."""

import contextlib
import dataclasses
import functools
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timezone
from typing import Any
from urllib.parse import unquote

import numpy as np

from hone._errors import InvalidArgumentError
from hone._kernel_tuner.spec import Spec
from hone._kernel_tuner.tables import Parameters
from hone._local import local
from hone._records import TuneProgress
from hone._service import Service

Result = dict[str, Any]

_USUAL_TRIALS = 100
_USUAL_FRACTION = 0.1
# These change how Kernel Tuner works, and not what it finds.
_IGNORED = {"iterations", "verbose", "log", "compiler", "parallel"}
_NOT_HONOURED = {"verify", "observers", "texmem_args", "simulation_mode", "objectives", "platform"}
_COSTS = ("time", "energy", "cost", "loss")
_UNMEASURED = ("compile_time", "verification_time", "strategy_time", "framework_time")


class _Results:
    """Each config's latest result, in the order of their trials."""

    def __init__(self, parameters: Parameters, metrics: Mapping[str, Any], quiet: bool) -> None:
        if not all(map(callable, metrics.values())):
            raise InvalidArgumentError("a metric must be a function, since hone evaluates no text")
        self._spelt = {
            name: {str(int(x) if isinstance(x, bool) else x): x for x in values}
            for name, values in parameters.items()
        }
        self._metrics = metrics
        self._quiet = quiet
        self._since = time.monotonic()
        self.by_config: dict[str, Result] = {}

    def _value(self, name: str, word: str) -> Any:
        text, spelt = "" if word == "%" else unquote(word), self._spelt[name]
        if text in spelt:
            return spelt[text]
        return next(x for x in spelt.values() if isinstance(x, float) and x == float(text))

    def add(self, config: str, kernel_us: float, failure: str, seconds: float) -> None:
        settings = (item.split("=") for item in config.partition(":")[2].split(",") if item)
        result = {name: self._value(name, word) for name, word in settings}
        result |= dict.fromkeys(_UNMEASURED, 0.0)
        result |= {"benchmark_time": seconds * 1e3, "timestamp": str(datetime.now(timezone.utc))}
        if failure:
            result |= {"time": math.inf, "__error__": failure}
        else:
            result |= {"time": kernel_us / 1e3, "times": [kernel_us / 1e3]}
            for name, metric in self._metrics.items():
                result[name] = metric(result)
        self.by_config[config] = result
        self.show(result)

    def add_trial(self, trial: TuneProgress) -> None:
        before, self._since = self._since, time.monotonic()
        self.add(trial.config, trial.kernel_us, trial.failure, self._since - before)

    def show(self, result: Result, heading: str = "") -> None:
        if self._quiet:
            return
        words = [f"{name}={result[name]}" for name in self._spelt]
        if "__error__" in result:
            words.append(result["__error__"].splitlines()[0])
        else:
            words.append(f"time={result['time']:.3f}ms")
            words += [f"{name}={result[name]}" for name in self._metrics]
        print(heading + ", ".join(words))


def _budget(strategy: Any, options: Mapping[str, Any], count: Callable[[], int]) -> dict[str, Any]:
    if not isinstance(strategy, str | None):
        raise InvalidArgumentError("strategy must be a name, since hone does the searching")
    trials, seconds = options.get("max_fevals"), options.get("time_limit")
    budget = {"trials": None if trials is None else int(trials), "seconds": seconds}
    if strategy in (None, "brute_force"):
        return {**budget, "effort": "exhaustive", "search": "exhaustive"}
    is_random = strategy == "random_sample"
    if trials is None and is_random:
        budget["trials"] = math.ceil(options.get("fraction", _USUAL_FRACTION) * count())
    elif trials is None and seconds is None:
        budget["trials"] = _USUAL_TRIALS
    return {**budget, "search": "random" if is_random else "model"}


def _chooser(objective: str, is_higher_better: bool | None, names: list[str]) -> Callable[..., Any]:
    """Picks the best of some results."""
    if objective not in names:
        raise InvalidArgumentError(f"objective is {objective!r}; choose one of {', '.join(names)}")
    if is_higher_better is None:
        is_higher_better = objective == "fitness" or objective.endswith(("/s", "/W", "/J"))
        if not is_higher_better and objective not in _COSTS:
            raise InvalidArgumentError(f"give objective_higher_is_better for {objective!r}")
    return functools.partial(max if is_higher_better else min, key=lambda x: x[objective])


def tune_kernel(
    kernel_name: str,
    kernel_source: Any,
    problem_size: Any,
    arguments: Iterable[Any],
    tune_params: Mapping[str, Iterable[Any]],
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    restrictions: Any = None,
    answer: Sequence[Any] | None = None,
    atol: float = 1e-6,
    *,
    lang: str | None = None,
    device: int | str = 0,
    smem_args: Mapping[str, Any] | None = None,
    cmem_args: Mapping[str, Any] | None = None,
    compiler_options: Iterable[str] | None = None,
    defines: Mapping[str, Any] | None = None,
    block_size_names: Iterable[str] | None = None,
    quiet: bool = False,
    strategy: str | None = None,
    strategy_options: Mapping[str, Any] | None = None,
    cache: object = None,
    metrics: Mapping[str, Callable[[Result], Any]] | None = None,
    objective: str | None = None,
    objective_higher_is_better: bool | None = None,
    seed: int | None = None,
    engine: Service | None = None,
    **others: Any,
) -> tuple[list[Result], dict[str, Any]]:
    """Tunes an OpenCL or CUDA kernel as Kernel Tuner's function of this name does.

    It returns a dict for each config, with its `time` in milliseconds, and one that describes the
    device and holds the `best_config`. `engine` may be a client of a daemon that accepts source.
    docs/kernels.md lists what differs.
    """
    for name, value in others.items():
        if name not in _IGNORED | _NOT_HONOURED:
            raise TypeError(f"tune_kernel() got an unexpected keyword argument '{name}'")
        if name in _NOT_HONOURED and value:
            raise InvalidArgumentError(f"hone cannot honour {name}=; see docs/kernels.md")
    parameters = {
        name: [x.item() if isinstance(x, np.generic) else x for x in values]
        for name, values in tune_params.items()
    }
    results = _Results(parameters, metrics or {}, quiet)
    best_of = _chooser(objective or "time", objective_higher_is_better, ["time", *(metrics or {})])
    spec = Spec(kernel_name, parameters)
    spec.set_source(kernel_source, lang, defines, compiler_options)
    spec.restrict(restrictions)
    spec.set_launch(problem_size, [grid_div_x, grid_div_y, grid_div_z], block_size_names, smem_args)
    spec.set_arguments(list(arguments), cmem_args, answer, atol)
    language = spec.kernel["Language"].lower()
    if not isinstance(device, str):
        device = f"{language}:{device}" if device else "auto"

    with contextlib.ExitStack() as stack:
        is_cuda = language == "cuda"
        service = engine or stack.enter_context(local(cuda=is_cuda, opencl=not is_cuda))
        problem: Any = {"spec": spec.gathered(), "device": device}
        budget = _budget(
            strategy, strategy_options or {}, lambda: len(service.configs("kernel", **problem))
        )
        tuned = service.tune(
            "kernel",
            **problem,
            **budget,
            seed=seed,
            force=not cache,
            resume=bool(cache),
            progress=results.add_trial,
        )
        # Those of earlier calls, and any config that has failed on being timed again.
        for trial in service.cache.show("kernel", **problem | {"device": tuned.device}).trials:
            is_new = trial.purpose == "search" and trial.config not in results.by_config
            if not trial.stale and (is_new or (trial.purpose == "retiming" and trial.reason)):
                results.add(trial.config, trial.kernel_us, trial.reason, 0)
        used = next(x for x in service.devices() if x.id == tuned.device)

    best = best_of(x for x in results.by_config.values() if "__error__" not in x)
    results.show(best, "best performing configuration:\n")
    environment = {
        "device_name": used.name,
        "driver_version": used.driver,
        "compiler_options": compiler_options,
        "best_config": best,
        "hone": dataclasses.asdict(tuned),
    }
    return list(results.by_config.values()), environment
