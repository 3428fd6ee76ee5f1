"""torch.compile's backend "hone": puts in the calls that hone wins, and gives Inductor the rest."""

import collections
import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch._inductor.compile_fx import compile_fx
from torch.fx import GraphModule
from torch.utils._python_dispatch import _disable_current_modes

from hone.torch import _choice
from hone.torch._attention import attention_nodes, find_attention
from hone.torch._decision import Decision, decide, leave
from hone.torch._nodes import changes_a_layout
from hone.torch._operators import Unfit
from hone.torch._patterns import find


def _rewrite(module: GraphModule, effort: str) -> list[Decision]:
    """Gives the decision on each call that it leaves as it is."""
    left: list[Decision] = []
    decisions: dict[tuple[Any, ...], Decision] = {}
    if any(map(changes_a_layout, module.graph.nodes)):
        return left
    attention = attention_nodes(module.graph.nodes)
    for finder, node in itertools.product((find_attention, find), list(module.graph.nodes)):
        match = specs = None
        try:
            if node._erased or (match := finder(node)) is None:
                continue
            specs = match.specs()
            if finder is find and node in attention:
                raise Unfit("it is part of attention that hone did not take, and Inductor may fuse")
            match.complete()
            specs = match.specs()
        # A spelling that hone cannot follow must not stop a valid model from compiling.
        except Exception as error:
            reason = str(error) if isinstance(error, Unfit) else f"hone cannot follow it: {error!r}"
            if specs and match:
                left.append(leave(match.op, specs, reason))
            continue
        key = match.op, specs, tuple(match.options)
        if key not in decisions:
            decisions[key] = decide(*key, effort)
        if decisions[key].kernel is None:
            left.append(decisions[key])
        else:
            match.replace()
    module.recompile()
    return left


def compile_graph(
    module: GraphModule,
    example_inputs: list[Any],
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Callable[..., Any]:
    """`mode`, and every option but "effort", are Inductor's."""
    patches = {name.replace("-", "_"): value for name, value in (options or {}).items()}
    effort = _choice.check_effort(patches.pop("effort", "rapid"))
    if mode := patches.pop("mode", mode):
        patches = torch._inductor.list_mode_options(mode) | patches
    for node, value in zip(module.graph.find_nodes(op="placeholder"), example_inputs, strict=False):
        node.meta["is_inference"] = isinstance(value, torch.Tensor) and value.is_inference()
    with _choice.deciding, _disable_current_modes(), torch._C._DisableAutocast():
        left = _rewrite(module, effort)
        _choice.known.clear()
    compiled: Any = compile_fx(module, example_inputs, config_patches=patches)

    rows = {id(decision.row): decision.row for decision in left}
    counts = collections.Counter(id(decision.row) for decision in left)

    def counted(*inputs: Any) -> Any:
        for key, count in counts.items():
            rows[key].calls += count
        before = _choice.cache_only.set(effort == "none")
        try:
            return compiled(*inputs)
        finally:
            _choice.cache_only.reset(before)

    return counted
