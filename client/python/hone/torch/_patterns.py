"""Finds the calls that hone could take from a graph, each with the steps that it can fuse."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from torch.fx import Node
from torch.fx.node import map_arg

from hone._borrowed import is_dense
from hone.torch._activations import probe, recognise
from hone.torch._library import opaque
from hone.torch._nodes import (
    POINTWISE,
    PRODUCTS,
    RESHAPES,
    SOFTMAXES,
    arguments,
    is_about_sizes,
    is_idle_dropout,
    is_tensor,
    name_of,
    readers,
    sizes_of,
    spec_of,
    value_of,
    writes_in_place,
)
from hone.torch._operators import (
    MATMUL,
    NEEDS_GRADIENTS,
    QUANTIZED,
    SOFTMAX,
    Operator,
    Specs,
    Unfit,
)

_BIAS, _RESIDUAL = 2, 3


@dataclass
class Match:
    node: Node
    op: Operator
    operands: list[Any]
    options: list[Any]
    # Each is a run of nodes that the call does too, with the node whose value went into it.
    fused: list[tuple[Node, list[Node]]] = field(default_factory=list)

    def specs(self) -> Specs:
        specs = [x and spec_of(x) for x in self.operands]
        if self.op is not SOFTMAX and specs[_RESIDUAL]:
            result = spec_of(self.node)
            specs[_RESIDUAL] = specs[_RESIDUAL]._replace(shape=result.shape, strides=result.strides)
        return tuple(specs)

    def complete(self) -> None:
        """Adds what can be fused, or raises Unfit."""
        result = spec_of(self.node)
        floats = [x for index, x in enumerate(self.operands) if x and index not in self.op.dtypes]
        if any(value_of(x).dtype != result.dtype for x in floats):
            raise Unfit("autocast or `dtype` converts its operands")
        if not is_dense(result.shape, result.strides):
            raise Unfit("its result is not contiguous")
        # A product whose K is 1 only multiplies.
        is_product = self.op is not SOFTMAX
        if sizes_of(self.operands[0])[-1] == "1" if is_product else not _stands_alone(self.node):
            raise Unfit("Inductor can fuse it with its neighbours")
        if is_product:
            _fuse(self)
        last = self.fused[-1][1][-1] if self.fused else self.node
        if not last.users:
            raise Unfit("its result is not used")
        if value_of(last).requires_grad or value_of(self.node).requires_grad:
            raise Unfit(NEEDS_GRADIENTS)

    def replace(self) -> None:
        """Puts hone's operator in the node's place. Reshapes among the fused steps stay."""
        node, graph, operands = self.node, self.node.graph, self.operands.copy()
        if self.op is not SOFTMAX and (x := operands[_RESIDUAL]) and sizes_of(x) != sizes_of(node):
            with graph.inserting_before(node):
                operands[_RESIDUAL] = graph.call_method("view", (x, -1, value_of(node).shape[1]))
        for source, steps in reversed(self.fused):
            for step in reversed(steps):
                step.replace_all_uses_with(source)
                graph.erase_node(step)
        node.op, node.target = "call_function", opaque(self.op)
        node.args, node.kwargs = (*operands, *self.options), {}


def _following(node: Node) -> Iterator[Node]:
    """A fusion takes these in order, so nothing can change an operand in the meantime."""
    while (node := node.next).op != "output":
        if not is_about_sizes(node):
            yield node


def _next_step(node: Node) -> Node | None:
    """The next node, if that alone reads this one."""
    step = next(_following(node), None)
    return step if readers(node) == [step] else None


def _keeps_elements(node: Node) -> bool:
    if is_idle_dropout(node):
        return True
    is_reshape = name_of(node) in RESHAPES and not node.kwargs and not writes_in_place(node)
    return is_reshape and value_of(node).dtype == value_of(node.args[0]).dtype


def _past_reshapes(node: Node) -> Node:
    while (step := _next_step(node)) and _keeps_elements(step):
        node = step
    return node


def _addend(node: Node) -> tuple[Node, Node] | None:
    """The next step and its other operand, if it adds a tensor and changes no shape or type."""
    step = _next_step(node)
    if step is None or name_of(step) != "add" or step.kwargs or len(step.args) != 2:
        return None
    other: Any = step.args[step.args[0] is node]
    if other is node or not is_tensor(other) or (writes_in_place(step) and step.args[0] is other):
        return None
    own, added, total = spec_of(node), spec_of(other), spec_of(step)
    is_alike = (added.dtype, added.device) == (own.dtype, own.device)
    is_plain = is_dense(added.shape, added.strides) and is_dense(total.shape, total.strides)
    return (step, other) if is_alike and is_plain and sizes_of(step) == sizes_of(node) else None


def _activation(start: Node) -> tuple[str, list[Node]] | None:
    """The longest run of pointwise steps on `start` alone that is one of hone's activations."""
    values: dict[Node, Any] = {start: probe()}
    found = None
    for step in _following(start):
        reads_others = any(node not in values for node in step.all_input_nodes)
        if (
            name_of(step) not in POINTWISE
            or reads_others
            or {"out", "rounding_mode"} & {*step.kwargs}
        ):
            break
        if not is_tensor(step) or value_of(step).dtype != value_of(start).dtype:
            break
        args, kwargs = map_arg((step.args, step.kwargs), values.__getitem__)
        if step.op == "call_method":
            values[step] = getattr(args[0], str(step.target))(*args[1:], **kwargs)
        elif callable(step.target):
            values[step] = step.target(*args, **kwargs)
        is_closed = all(set(readers(node)) <= values.keys() for node in values if node is not step)
        if is_closed and (name := recognise(values[step])):
            found = name, list(values)[1:]
    return found


def _fuse(match: Match) -> None:
    end = match.node
    if match.operands[_BIAS] is None and (added := _addend(end)):
        if sizes_of(added[1]) != sizes_of(end):
            match.operands[_BIAS] = added[1]
            match.fused.append((end, [added[0]]))
            end = added[0]
    end = _past_reshapes(end)
    if activation := _activation(end):
        # Inductor needs a kernel for a gate's product anyway, and does the activation in that.
        if any(name_of(reader) == "mul" for reader in readers(activation[1][-1])):
            return
        match.options[0] = activation[0]
        match.fused.append((end, activation[1]))
        end = _past_reshapes(activation[1][-1])
    if (added := _addend(end)) and sizes_of(added[1]) == sizes_of(end):
        sizes = value_of(match.node).shape
        if sizes_of(end) == sizes_of(match.node) or (len(sizes) == 2 and type(sizes[1]) is int):
            match.operands[_RESIDUAL] = added[1]
            match.fused.append((end, [added[0]]))


def _product(node: Node) -> Match | None:
    name = name_of(node)
    if name == QUANTIZED.name:
        count = QUANTIZED.operands
        match = Match(node, QUANTIZED, [*node.args[:count]], [*node.args[count:]])
        is_bare = not (node.kwargs or match.operands[_RESIDUAL] or match.options[0])
        return match if is_bare else None
    if name == "addmm":
        given = arguments(node, "input", "mat1", "mat2")
        a, b, bias = (given.pop(key, None) for key in ("mat1", "mat2", "input"))
    else:
        second = {"linear": "weight", "matmul": "other"}.get(name, "mat2")
        given = arguments(node, "input", second, "bias")
        a, b, bias = (given.pop(key, None) for key in ("input", second, "bias"))
    scales = [given.pop(key, 1) for key in ("alpha", "beta")]
    if given or len(node.args) > 3 or not all(isinstance(x, int | float) for x in scales):
        return None
    if not all(x is None or is_tensor(x) for x in (a, b, bias)) or None in (a, b):
        return None
    transpose_b = name == "linear"
    if name_of(b) == "t" and len(sizes_of(b)) == 2 and not transpose_b:
        b, transpose_b = b.all_input_nodes[0], True
    return Match(node, MATMUL, [a, b, bias, None], [None, transpose_b, *map(float, scales)])


def _softmax(node: Node) -> Match | None:
    given = arguments(node, "input", "dim")
    if "out" in given or not isinstance(given.get("dim"), int):
        return None
    return Match(node, SOFTMAX, [given["input"]], [given["dim"], name_of(node) == "log_softmax"])


def find(node: Node) -> Match | None:
    name = name_of(node)
    if name not in PRODUCTS | SOFTMAXES or writes_in_place(node) or not is_tensor(node):
        return None
    return _product(node) if name in PRODUCTS else _softmax(node)


def _stands_alone(node: Node) -> bool:
    source: Any = node.all_input_nodes[0]
    while _keeps_elements(source):
        source = source.all_input_nodes[0]
    is_product = name_of(source) in PRODUCTS or source.target in map(opaque, (MATMUL, QUANTIZED))
    is_stored = source.op == "placeholder" or is_product
    whole = PRODUCTS | {"topk", "sort", "multinomial"}
    return is_stored and all(x.op == "output" or name_of(x) in whole for x in readers(node))
