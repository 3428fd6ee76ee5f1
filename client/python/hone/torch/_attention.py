"""Finds attention in a graph: scaled_dot_product_attention, or a softmax between two products."""

import math
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, cast

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from hone._borrowed import is_dense
from hone.torch._library import opaque
from hone.torch._nodes import (
    FUSED_ATTENTION,
    PRODUCTS,
    arguments,
    is_idle_dropout,
    is_tensor,
    may_write,
    name_of,
    readers,
    sizes_of,
    spec_of,
    value_of,
    writes_in_place,
)
from hone.torch._operators import ATTENTION, NEEDS_GRADIENTS, Operator, Specs, Unfit

_CASTS = {"to", "type", "type_as", "float", "half", "bfloat16", "contiguous"}


def _derived(place: Node, function: Any, *args: Any) -> Node:
    """A new node before `place`. If nothing comes to read it, Inductor drops it."""
    with place.graph.inserting_before(place):
        node = place.graph.call_function(function, args)
    node.meta["is_ours"] = True
    with value_of(place).fake_mode:
        node.meta["example_value"] = function(*map_arg(args, value_of))
    return node


def _is_unchanged(since: Node, until: Node, own: Iterable[Node] = ()) -> bool:
    """Whether no step between them but these can write to a tensor."""
    while (since := since.next) is not until:
        if may_write(since) and since not in own and "is_ours" not in since.meta:
            return False
    return True


def _unrepeated(x: Node, place: Node, own: list[Node]) -> Node:
    """K or V as it was before each head was copied for all its query heads, if it was."""
    source = x.all_input_nodes[0] if name_of(x) == "reshape" else x
    if name_of(source) != "expand" or len(sizes := sizes_of(source)) != 5:
        return x
    is_repeat = spec_of(source).strides[2] == 0 and sizes_of(x) == (
        sizes[0],
        sizes_of(x)[1],
        *sizes[3:],
    )
    return (
        _derived(place, torch.select, source, 2, 0)
        if is_repeat and _is_unchanged(source, place, own)
        else x
    )


@dataclass
class Attention:
    """Like a Match. Its options are the scale, whether it is causal, the offset and the layout."""

    node: Node
    operands: list[Any]
    options: list[Any]
    steps: list[Node] = field(default_factory=list)  # before the node, which it does too
    op: Operator = ATTENTION

    def specs(self) -> Specs:
        return tuple(x and spec_of(x) for x in self.operands)

    def complete(self) -> None:
        """Chooses the operands and the layout, or raises Unfit."""
        q, k, v = self.operands[:3]
        result = spec_of(self.node)
        if any(value_of(x).dtype != result.dtype for x in (q, k, v)):
            raise Unfit("autocast or a cast converts its operands")
        if result.requires_grad or value_of(self.node).requires_grad:
            raise Unfit(NEEDS_GRADIENTS)
        if sizes_of(q)[:-1] != sizes_of(self.node)[:-1]:
            raise Unfit("its queries are broadcast")
        if not sizes_of(k)[-2].isdigit() and sizes_of(k)[-2] != sizes_of(q)[-2]:
            raise Unfit("its number of keys is dynamic; in decoding, a static cache would fix it")
        if len(result.shape) == 3 and is_dense(result.shape, result.strides):
            self.operands[:3] = (_derived(self.node, torch.unsqueeze, x, 0) for x in (q, k, v))
            return
        if len(result.shape) != 4:
            raise Unfit("its result is not batch x heads x queries x depth")
        plain = [_unrepeated(x, self.node, self.steps) for x in (k, v)]
        if sizes_of(plain[0])[:2] == sizes_of(plain[1])[:2]:
            self.operands[1:3] = plain
        self.options[3] = not is_dense(result.shape, result.strides) or self._is_turned_at_once()
        turned = (tuple(x[i] for i in (0, 2, 1, 3)) for x in (result.shape, result.strides))
        if not is_dense(result.shape, result.strides) and not is_dense(*turned):
            raise Unfit("its result is not contiguous")

    def _is_turned_at_once(self) -> bool:
        """Whether all that happens to the result is a copy with its heads last."""
        (turn, *others) = readers(self.node) or [self.node]
        is_turn = name_of(turn) in ("transpose", "permute") and not others
        strides = value_of(self.node).transpose(1, 2).stride()
        if not is_turn or str(value_of(turn).stride()) != str(strides):
            return False
        copies = [(name_of(x), spec_of(x)) for x in readers(turn) if is_tensor(x)]
        return len(readers(turn)) == 1 and any(
            name in ("contiguous", "reshape") and is_dense(x.shape, x.strides) for name, x in copies
        )

    def replace(self) -> None:
        node, is_flat = self.node, len(sizes_of(self.node)) == 3
        with node.graph.inserting_before(node):
            y = node.graph.call_function(opaque(ATTENTION), (*self.operands, *self.options))
        last = (torch.squeeze, y, 0) if is_flat else (torch.transpose, y, 1, 1 + self.options[3])
        node.op, node.target, node.args, node.kwargs = "call_function", last[0], last[1:], {}
        for step in reversed(self.steps):
            if not step.users:
                node.graph.erase_node(step)


def _one_call(node: Node) -> Attention | None:
    given = arguments(node, "query", "key", "value", "attn_mask", "dropout_p", "is_causal")
    causal, scale = given.get("is_causal", False), given.get("scale")
    if given.get("dropout_p", 0) != 0 or isinstance(causal, Node) or isinstance(scale, Node):
        return None
    operands = [given.get(name) for name in ("query", "key", "value", "attn_mask")]
    return Attention(node, [*operands, None], [scale, causal, 0 if causal else None, False])


def _is_cast(node: Node) -> bool:
    """To the same type or from floats to floats, which hone does no less exactly."""
    if name_of(node) not in _CASTS:
        return False
    before, after = value_of(node.args[0]), value_of(node)
    are_floats = before.is_floating_point() and after.is_floating_point()
    return bool(are_floats and before.device == after.device)


def _factor_of(step: Node, scores: Node) -> float | None:
    """What the step multiplies the scores by, if that is all that it does."""
    name, other = name_of(step), step.args[step.args[0] is scores]
    if step.kwargs or not isinstance(other, int | float) or other == 0:
        return None
    return other if name == "mul" else 1 / other if step.args[0] is scores else None


def _mask_of(step: Node, scores: Node) -> Node | None:
    """A mask with the effect that the step has on the scores."""
    other: Any = step.args[step.args[0] is scores]
    if step.kwargs or not is_tensor(other) or other is scores or sizes_of(step) != sizes_of(scores):
        return None
    if name_of(step) == "add":
        return other if value_of(other).is_floating_point() else None
    # A finite fill is no mask: it also hides NaN, and a query that it hides wholly sees every key.
    is_mask = isinstance(fill := step.args[2], float) and fill == -math.inf
    return _derived(step, operator.invert, other) if is_mask else None


def _turned_back(turned: Node, place: Node) -> Node:
    """K, from its transpose."""
    source = turned.all_input_nodes[0] if name_of(turned) in ("t", "transpose") else turned
    own, other = value_of(turned).mT, value_of(source)
    if str((own.shape, own.stride())) == str((other.shape, other.stride())):
        return source
    return _derived(place, torch.transpose, turned, -2, -1)


def _is_product(node: Node) -> bool:
    return name_of(node) in ("matmul", "bmm") and len(node.args) == 2 and not node.kwargs


def _written_out(first: Node) -> Attention | None:
    """Follows the product of Q and K through scales, a mask and a softmax to the product with V."""
    (q, turned_k), steps = cast(tuple[Node, Node], first.args), [first]
    scale, mask, has_softmax = 1.0, None, False
    while len(following := readers(last := steps[-1])) == 1:
        step, name = following[0], name_of(following[0])
        leads = step.args[:1] == (last,)
        if not is_tensor(step) or (may_write(step) and not (leads and writes_in_place(step))):
            break
        if has_softmax and _is_product(step) and leads and step.args[1] is not last:
            if not _is_unchanged(first, step, steps):
                break
            operands = [q, _turned_back(turned_k, step), step.args[1], mask]
            return Attention(step, [*operands, None], [scale, False, None, False], steps)
        if leads and (_is_cast(step) or is_idle_dropout(step)):
            pass
        elif has_softmax:
            break
        elif name == "softmax" and arguments(step, "input", "dim").get("dim") in (
            -1,
            len(sizes_of(step)) - 1,
        ):
            has_softmax = True
        elif mask is None and name in ("mul", "div", "truediv") and (x := _factor_of(step, last)):
            scale *= x
        elif mask or name not in ("add", "masked_fill") or not (mask := _mask_of(step, last)):
            break
        steps.append(step)
    return None


def find_attention(node: Node) -> Attention | None:
    if name_of(node) == FUSED_ATTENTION:
        return _one_call(node)
    return _written_out(node) if _is_product(node) and len(sizes_of(node)) in (3, 4) else None


def _nearest_products(node: Node, upwards: bool, steps: int = 6) -> Iterator[Node]:
    for other in node.all_input_nodes if upwards else readers(node):
        if name_of(other) in PRODUCTS:
            yield other
        elif steps > 1:
            yield from _nearest_products(other, upwards, steps - 1)


def attention_nodes(nodes: Iterable[Node]) -> set[Node]:
    """Those of attention that is written out, which Inductor can turn into one kernel."""
    found: set[Node] = set()
    for node in nodes:
        if name_of(node) == "softmax":
            scores, mixes = (
                [x for x in _nearest_products(node, upwards) if name_of(x) in ("matmul", "bmm")]
                for upwards in (True, False)
            )
            if scores and mixes and len(sizes_of(node)) > 2:
                found |= {node, *scores, *mixes}
    return found
