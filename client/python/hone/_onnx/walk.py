"""Follows shapes through a model's graph, its subgraphs and its functions."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, MutableMapping
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper, shape_inference

from hone._onnx import runtime, structure, values
from hone._onnx.values import Value, attributes, describe, standard_domain
from hone._onnx.visit import Visit

Scope = MutableMapping[str, Value]
Opsets = Mapping[str, int]


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {standard_domain(opset.domain): opset.version for opset in imports}


def _bind(nodes: Iterable[onnx.NodeProto], given: Mapping[str, onnx.AttributeProto]) -> None:
    """Puts a call's attributes where a function's nodes refer to them."""
    for node in nodes:
        for attribute in list(node.attribute):
            if not attribute.ref_attr_name:
                _bind(attribute.g.node, given)
            elif attribute.ref_attr_name in given:
                name = attribute.name
                attribute.CopyFrom(given[attribute.ref_attr_name])
                attribute.name = name
            else:
                node.attribute.remove(attribute)


def _stack(value: Value, count: int | None, axis: int, doubt: str) -> Value:
    if value.shape is None or count is None:
        return value.shapeless(value.doubt or doubt)
    shape = list(value.shape)
    shape.insert(axis % (len(shape) + 1), count)
    return value.shaped(shape)


def _note_reader(read: list[Value], reader: Visit | None) -> None:
    for value in read:
        if value.maker:
            value.maker.readers.append(reader)


class _Walk:
    def __init__(self, model: onnx.ModelProto, dims: Mapping[str, int]) -> None:
        self.visits: list[Visit] = []
        self._dims = dims
        self._steps, self._most_steps = 0, len(model.graph.node) + structure.MOST_ADDED_NODES
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}

    def graph(
        self, graph: onnx.GraphProto, given: list[Value], outer: Scope, opsets: Opsets, path: str
    ) -> list[Value]:
        """Inputs past those `given` are as declared."""
        scope = ChainMap({info.name: values.declared(info, self._dims) for info in graph.input})
        scope.update(zip((info.name for info in graph.input), given, strict=False))
        scope.update((tensor.name, values.stored(tensor)) for tensor in graph.initializer)
        for sparse in graph.sparse_initializer:
            kind = helper.make_tensor_type_proto(sparse.values.data_type, sparse.dims)
            scope[sparse.values.name] = Value(kind, constant=True)
        scope.maps.append(outer)
        self._nodes(graph.node, [*graph.value_info, *graph.output], scope, opsets, path)
        outputs = [self._find(scope, info.name) for info in graph.output]
        _note_reader(outputs, None)
        return outputs

    def _find(self, scope: Scope, name: str) -> Value:
        return scope.get(name) or Value(doubt=f"no node makes '{name}'")

    def _nodes(
        self,
        nodes: Iterable[onnx.NodeProto],
        infos: Iterable[onnx.ValueInfoProto],
        scope: Scope,
        opsets: Opsets,
        path: str,
    ) -> None:
        declarations = {info.name: info for info in infos}
        for node in nodes:
            # A body is walked again when its shapes change, so nested loops multiply the work.
            self._steps += 1
            if self._steps > self._most_steps:
                raise structure.Refused(
                    f"its loops and functions take more than {self._most_steps} steps, the limit"
                )
            inputs = [self._find(scope, name) for name in node.input]
            named = {name: value for name, value in zip(node.input, inputs, strict=True) if name}
            label, fault = path + describe(node), ""
            function = self._functions.get((node.domain, node.op_type, node.overload))
            try:
                if function is not None:
                    outputs = self._call(function, node, inputs, opsets, label + " > ")
                elif any(attribute.HasField("g") for attribute in node.attribute):
                    outputs = self._control(node, inputs, scope, opsets, label + " > ")
                else:
                    made = values.apply(node, named, opsets)
                    outputs = [made.get(name, Value()) for name in node.output]
                    outputs = runtime.complete(node, inputs, outputs)
            except (shape_inference.InferenceError, onnx.checker.ValidationError) as error:
                fault = f"{label} does not fit its inputs: {str(error).split('] ')[-1].strip()}"
                outputs = [Value(doubt=fault)] * len(node.output)
            visit = Visit(node, label, inputs, outputs, opsets.get("", 1), fault)
            if function is None:
                self.visits.append(visit)
                _note_reader(inputs, visit)
            # What the model declares is often stale, so it only fills a gap that opens here.
            sound = not fault and all(x.item.shape is not None for x in named.values())
            for name, value in zip(node.output, outputs, strict=False):
                if sound and value.item.shape is None and name in declarations:
                    value = self._bridge(value, declarations[name])
                scope[name] = replace(value, maker=visit) if function is None else value

    def _bridge(self, value: Value, info: onnx.ValueInfoProto) -> Value:
        stated = values.declared(info, self._dims)
        if stated.item.shape is not None:
            return replace(stated, constant=value.constant)
        advice = values.advice(info, self._dims)
        if advice and "--dim" not in value.doubt:
            return replace(value, doubt=f"{value.doubt}; {advice}")
        return value

    def _call(
        self,
        function: onnx.FunctionProto,
        node: onnx.NodeProto,
        inputs: list[Value],
        opsets: Opsets,
        path: str,
    ) -> list[Value]:
        body = onnx.FunctionProto()
        body.CopyFrom(function)
        _bind(body.node, {a.name: a for a in (*function.attribute_proto, *node.attribute)})
        pairs = zip(function.input, node.input, inputs, strict=False)
        scope = {formal: value for formal, actual, value in pairs if actual}
        absent = set(function.input) - scope.keys()
        for inner in body.node:
            inner.input[:] = ["" if name in absent else name for name in inner.input]
        opsets = {**opsets, **_opsets(function.opset_import)}
        self._nodes(body.node, body.value_info, scope, opsets, path)
        return [self._find(scope, name) for name in function.output]

    def _control(
        self, node: onnx.NodeProto, inputs: list[Value], scope: Scope, opsets: Opsets, path: str
    ) -> list[Value]:
        if node.op_type == "If":
            return self._if(node, inputs[0], scope, opsets, path)
        if node.op_type == "Loop":
            return self._loop(node, inputs, scope, opsets, path)
        if node.op_type == "Scan" and opsets[""] >= 9:
            return self._scan(node, inputs, scope, opsets, path)
        given = [value.item for value in inputs] if node.op_type == "SequenceMap" else []
        for attribute in node.attribute:
            self.graph(attribute.g, given, scope, opsets, path)
        return [Value(doubt=f"shapes are not followed through {describe(node)}")] * len(node.output)

    def _if(
        self, node: onnx.NodeProto, condition: Value, scope: Scope, opsets: Opsets, path: str
    ) -> list[Value]:
        branches = [attributes(node)[name].g for name in ("then_branch", "else_branch")]
        if condition.data is not None:
            return self.graph(branches[0 if condition.data.all() else 1], [], scope, opsets, path)
        results = [self.graph(branch, [], scope, opsets, path) for branch in branches]
        differ = f"the branches of {describe(node)} give different shapes"
        return [
            a.varying()
            if a.item.shape == b.item.shape
            else a.shapeless(a.doubt or b.doubt or differ)
            for a, b in zip(*results, strict=True)
        ]

    def _iterate(
        self,
        node: onnx.NodeProto,
        given: list[Value],
        carried: range,
        scope: Scope,
        opsets: Opsets,
        path: str,
    ) -> list[Value]:
        """Walks a body whose first outputs come back as the `carried` inputs."""
        body, start = attributes(node)["body"].g, len(self.visits)
        given = list(given)
        doubt = f"a shape changes from one iteration of {describe(node)} to the next"
        while True:
            outputs = self.graph(body, given, scope, opsets, path)
            changed = [
                (i, output)
                for i, output in zip(carried, outputs, strict=False)
                if given[i].item.shape not in (None, output.item.shape)
            ]
            if not changed:
                return outputs
            del self.visits[start:]
            for i, output in changed:
                given[i] = given[i].shapeless(output.doubt or doubt)

    def _loop(
        self, node: onnx.NodeProto, inputs: list[Value], scope: Scope, opsets: Opsets, path: str
    ) -> list[Value]:
        integer = helper.make_tensor_type_proto(onnx.TensorProto.INT64, ())
        counter = Value(integer, doubt=f"it depends on the iteration of {describe(node)}")
        # The body runs only while its condition holds.
        going = values.computed(np.array(True))
        given = [counter, going, *(value.varying() for value in inputs[2:])]
        again, *outputs = self._iterate(node, given, range(1, len(given)), scope, opsets, path)
        trips, conditions = inputs[0], [inputs[1], again] if node.input[1] else []
        count = None
        if trips.data is not None and all(x.data is not None and x.data.all() for x in conditions):
            count = max(0, int(trips.data.item()))
        doubt = f"how often {describe(node)} repeats is decided as it runs"
        if node.input[0]:
            doubt = trips.doubt or doubt
        states = len(inputs) - 2
        return [value.varying() for value in outputs[:states]] + [
            _stack(value, count, 0, doubt) for value in outputs[states:]
        ]

    def _scan(
        self, node: onnx.NodeProto, inputs: list[Value], scope: Scope, opsets: Opsets, path: str
    ) -> list[Value]:
        options = attributes(node)
        states = len(inputs) - options["num_scan_inputs"].i

        def axis(name: str, index: int) -> int:
            return int(options[name].ints[index]) if name in options else 0

        given, count = [value.varying() for value in inputs[:states]], None
        for i, value in enumerate(inputs[states:]):
            if value.shape is not None:
                shape = list(value.shape)
                count = shape.pop(axis("scan_input_axes", i))
                value = value.shaped(shape)
            given.append(value if value.shape is not None else value.shapeless(value.doubt))
        outputs = self._iterate(node, given, range(states), scope, opsets, path)
        return [value.varying() for value in outputs[:states]] + [
            _stack(value, count, axis("scan_output_axes", i), inputs[-1].doubt)
            for i, value in enumerate(outputs[states:])
        ]


def walk(model: onnx.ModelProto, dims: Mapping[str, int]) -> list[Visit]:
    """Every node that a run with these sizes may meet, in order. Needs a prepared model."""
    walker = _Walk(model, dims)
    walker.graph(model.graph, [], {}, _opsets(model.opset_import), "")
    return walker.visits
