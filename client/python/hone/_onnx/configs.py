"""Tunes the problems that the provider states, and picks the config with which each is to run."""

import contextlib
import math
from collections.abc import Callable, Mapping

from hone._errors import Error
from hone._local import Engine
from hone._protocol import message
from hone._records import Entry

# The parameters that settle how a weight is packed, as in embed/onnx/planner.cc.
_OF_LAYOUT = ("isa=", "tile=")


def tune(engine: Engine, problem: str, effort: str, show: Callable[[float], None]) -> Entry:
    """Does no more than earlier tunings have left to do."""
    op, *options = problem.split(" --")
    stated = message("Problem", op=message("Operator", name=op))
    for name, _, value in (option.partition(" ") for option in options):
        stated.op.attributes[name] = value or "true"
    budget = message("Budget", effort=effort)
    request = {"problem": stated, "device": "cpu", "budget": budget, "resume": True}
    result = engine._tune(lambda progress: show(progress.fraction), **request)
    return engine.cache.show(result.entry_id).entry


def _bind(engine: Engine, problem: str, config: str) -> tuple[str, str]:
    """The config in full, and the layout of the weight that it reads."""
    _, whole, _, layout, _ = engine._native.use("bind", problem, "cpu", config, False)
    return whole, layout


def _best_by_layout(engine: Engine, entry: Entry) -> dict[str, tuple[float, str]]:
    trials = engine.cache.show(entry).trials
    passed = [x for x in trials if x.outcome == "ok" and x.kernel_us > 0 and not x.stale]
    ranked = sorted((max(x.kernel_us, entry.kernel_us), x.config) for x in passed if not x.imported)
    best: dict[str, tuple[float, str]] = {}
    for us, config in [(entry.kernel_us or 1, entry.config), *ranked]:
        with contextlib.suppress(Error):
            best.setdefault(_bind(engine, entry.problem, config)[1], (us, config))
    return best


def _packing_like(config: str) -> str:
    family, _, settings = config.partition(":")
    return f"{family}:{','.join(x for x in settings.split(',') if x.startswith(_OF_LAYOUT))}"


def configs_for(
    engine: Engine, entries: Mapping[str, Entry], settled: Mapping[str, str]
) -> dict[str, str]:
    """A config for each of one pattern's problems. `settled` has those of its other sizes.

    A session keeps one copy of a weight, so every size must read it in the same layout. That is a
    choice only for floats.
    """
    configs = {problem: entry.config for problem, entry in entries.items()}
    best = {x: _best_by_layout(engine, entries[x]) for x in entries if "--constant-b" in x}
    examples = {layout: x[1] for each in best.values() for layout, x in each.items()}
    if kept := [(x, config) for x, config in settled.items() if "--constant-b" in x]:
        examples = {_bind(engine, *kept[0])[1]: kept[0][1]}

    def cost(layout: str) -> float:
        return sum(math.log(each.get(layout, max(each.values()))[0]) for each in best.values())

    for problem, each in best.items():
        layout = min(examples, key=cost)
        like = each[layout][1] if layout in each else _packing_like(examples[layout])
        configs[problem] = _bind(engine, problem, like)[0]
    return configs
