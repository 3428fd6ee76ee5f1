"""How a model's nodes and functions depend on one another, whatever their shapes."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

import onnx

from hone._onnx.values import describe

Body = onnx.GraphProto | onnx.FunctionProto

# Beyond the nodes of the main graph. So many take about a minute to follow.
MOST_ADDED_NODES = 200_000


class Refused(Exception):
    """Says why a model cannot be followed at all."""


def _subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _roots(model: onnx.ModelProto) -> list[Body]:
    return [*model.functions, model.graph]


def _bodies(body: Body) -> Iterator[Body]:
    yield body
    for node in body.node:
        for graph in _subgraphs(node):
            yield from _bodies(graph)


def declarations(model: onnx.ModelProto) -> Iterator[onnx.ValueInfoProto]:
    """Every type that the model states, in its subgraphs and functions too."""
    for root in _roots(model):
        for body in _bodies(root):
            yield from body.value_info
            if isinstance(body, onnx.GraphProto):
                yield from (*body.input, *body.output)


def _order(needs: Mapping[int, Iterable[int]], what: str, name: Callable[[int], str]) -> list[int]:
    """Puts each index after those that it needs, and otherwise the lowest first."""
    sorter = TopologicalSorter(needs)
    try:
        sorter.prepare()
    except CycleError as error:
        names = [name(i) for i in error.args[1]]
        if len(names) > 8:
            names[6:-1] = ["..."]
        raise Refused(f"its {what} form a cycle: {' > '.join(names)}") from None
    order: list[int] = []
    ready: list[int] = []
    while sorter.is_active():
        for i in sorter.get_ready():
            heapq.heappush(ready, i)
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
    return order


def _sort(body: Body) -> set[str]:
    """Puts the nodes in an order in which they can run. Gives the names read from outside."""
    nodes = list(body.node)
    reads = [set(node.input).union(*map(_sort, _subgraphs(node))) for node in nodes]
    makers = {name: i for i, node in enumerate(nodes) for name in node.output if name}
    needs = {i: [makers[name] for name in names if name in makers] for i, names in enumerate(reads)}
    order = _order(needs, "nodes", lambda i: describe(nodes[i]))
    if order != list(needs):
        del body.node[:]
        body.node.extend(nodes[i] for i in order)
    if isinstance(body, onnx.FunctionProto):
        return set()
    own = {x.name for x in body.input} | {x.name for x in body.initializer} | makers.keys()
    return {info.name for info in body.output}.union(*reads) - own


def _check_calls(model: onnx.ModelProto) -> None:
    """Counts the nodes that calls add, without making the calls."""
    index = {(f.domain, f.name, f.overload): i for i, f in enumerate(model.functions)}
    calls, sizes = {}, []
    for i, root in enumerate(_roots(model)):
        keys = [(n.domain, n.op_type, n.overload) for body in _bodies(root) for n in body.node]
        calls[i] = [index[key] for key in keys if key in index]
        sizes.append(0 if isinstance(root, onnx.GraphProto) else len(keys))
    for i in _order(calls, "functions", lambda i: str(model.functions[i].name)):
        sizes[i] += sum(sizes[called] for called in calls[i])
    if sizes[-1] > MOST_ADDED_NODES:
        raise Refused(f"its functions expand to more than {MOST_ADDED_NODES} nodes, the limit")


def prepare(model: onnx.ModelProto) -> None:
    """Sorts the model's nodes in place. Refused for a cycle, or for calls that expand too far."""
    _check_calls(model)
    for root in _roots(model):
        _sort(root)
