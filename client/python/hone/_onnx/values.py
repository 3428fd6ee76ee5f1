"""What can be known of a tensor in a model without running it, and what one node makes of that."""

import copy
import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator

from hone._elements import Array

if TYPE_CHECKING:
    from hone._onnx.visit import Visit

Shape = tuple[int, ...]

# Shapes are computed from tensors of a few elements. Larger ones are weights or activations.
_MOST_ELEMENTS_KEPT = 1 << 14
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")


@dataclass(frozen=True)
class Value:
    type: onnx.TypeProto | None = None
    data: Array | None = None
    # It is the same in every run with these input shapes.
    constant: bool = False
    # Why its shape is not known, or else why its data is not, if there is more to say than that it
    # depends on the model's inputs.
    doubt: str = ""
    # It is known to hold only zeros, even if its data is not kept.
    is_zero: bool = False
    maker: "Visit | None" = field(default=None, repr=False)

    @property
    def shape(self) -> Shape | None:
        if self.type is None or not self.type.tensor_type.HasField("shape"):
            return None
        dims = self.type.tensor_type.shape.dim
        return tuple(dim.dim_value for dim in dims) if all(map(is_fixed, dims)) else None

    @property
    def element(self) -> int:
        return 0 if self.type is None else self.type.tensor_type.elem_type

    @property
    def item(self) -> "Value":
        """Any tensor in this sequence or optional, or else this value, without its data."""
        return Value(self.type and innermost(self.type), doubt=self.doubt)

    def shaped(self, shape: Sequence[int]) -> "Value":
        """A tensor of the same element type, whose data varies."""
        return Value(helper.make_tensor_type_proto(self.element, shape))

    def varying(self) -> "Value":
        return Value(self.type, doubt=self.doubt)

    def shapeless(self, doubt: str) -> "Value":
        kind = copy.deepcopy(self.type)
        if kind is not None and innermost(kind).HasField("tensor_type"):
            innermost(kind).tensor_type.ClearField("shape")
        return Value(kind, doubt=doubt)


def innermost(kind: onnx.TypeProto) -> onnx.TypeProto:
    """The type inside any sequences and optionals."""
    which = kind.WhichOneof("value")
    if which in ("sequence_type", "optional_type"):
        return innermost(getattr(kind, which).elem_type)
    return kind


def is_fixed(dim: onnx.TensorShapeProto.Dimension) -> bool:
    return dim.HasField("dim_value") and dim.dim_value >= 0


def dim_name(tensor: str, axis: int, dim: onnx.TensorShapeProto.Dimension) -> str:
    """What --dim calls a size that is not fixed."""
    return dim.dim_param if dim.dim_param not in ("", "?") else f"{tensor}[{axis}]"


def open_dims(info: onnx.ValueInfoProto) -> list[str]:
    dims = innermost(info.type).tensor_type.shape.dim
    return [dim_name(info.name, axis, dim) for axis, dim in enumerate(dims) if not is_fixed(dim)]


def advice(info: onnx.ValueInfoProto, dims: Mapping[str, int]) -> str:
    """Asks for the sizes that a declaration still lacks, if any."""
    names = [name for name in dict.fromkeys(open_dims(info)) if name not in dims]
    return "give " + " ".join(f"--dim {shlex.quote(f'{n}=N')}" for n in names) if names else ""


def declared(info: onnx.ValueInfoProto, dims: Mapping[str, int]) -> Value:
    kind = copy.deepcopy(info.type)
    for axis, dim in enumerate(innermost(kind).tensor_type.shape.dim):
        if is_fixed(dim):
            continue
        if (name := dim_name(info.name, axis, dim)) in dims:
            dim.dim_value = dims[name]
        else:
            dim.Clear()
    value = Value(kind if kind.WhichOneof("value") else None)
    if value.item.shape is not None:
        return value
    return replace(value, doubt=advice(info, dims) or f"{info.name} is declared with no shape")


def stored(tensor: onnx.TensorProto) -> Value:
    kind = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
    integers = tensor.raw_data or tensor.int32_data
    value = Value(kind, constant=True, is_zero=len(integers) > 0 and not any(integers))
    if math.prod(tensor.dims) > _MOST_ELEMENTS_KEPT or tensor.data_type == tensor.STRING:
        return value
    if tensor.data_location != tensor.EXTERNAL:
        return replace(value, data=numpy_helper.to_array(tensor))
    if tensor.data_type != tensor.INT64:
        return value
    return replace(value, doubt=f"{tensor.name} is in external data, which is not read")


def computed(array: Array) -> Value:
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    kind = helper.make_tensor_type_proto(element, array.shape)
    return Value(kind, array, constant=True, is_zero=not any(array.tobytes()))


def describe(node: onnx.NodeProto) -> str:
    return f"{node.op_type} {node.name or next(iter(node.output), '')}"


def attributes(node: onnx.NodeProto) -> dict[str, onnx.AttributeProto]:
    return {attribute.name: attribute for attribute in node.attribute}


def flag(node: onnx.NodeProto, name: str) -> int:
    """An integer attribute, or 0 if the node lacks it."""
    return next((int(attribute.i) for attribute in node.attribute if attribute.name == name), 0)


def full_name(node: onnx.NodeProto) -> str:
    return ".".join(filter(None, (standard_domain(node.domain), node.op_type)))


def _measure(node: onnx.NodeProto, shape: Shape) -> Value:
    if node.op_type == "Size":
        return computed(np.array(math.prod(shape), np.int64))
    bounds = {name: attribute.i for name, attribute in attributes(node).items()}
    return computed(np.array(shape[bounds.get("start") : bounds.get("end")], np.int64))


def _model_of(
    node: onnx.NodeProto, inputs: Mapping[str, Value], opsets: Mapping[str, int]
) -> onnx.ModelProto:
    graph = onnx.GraphProto(node=[node])
    graph.node[0].domain = standard_domain(node.domain)
    for name, value in inputs.items():
        if value.data is not None:
            graph.initializer.append(numpy_helper.from_array(value.data, name))
        else:
            graph.input.append(onnx.ValueInfoProto(name=name, type=value.type))
    imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
    return helper.make_model(graph, opset_imports=imports)


def _evaluate(model: onnx.ModelProto, names: list[str]) -> dict[str, Value]:
    try:
        with np.errstate(all="ignore"):
            arrays = ReferenceEvaluator(model).run(names, {})
    except Exception:
        # It lacks some operators, and raises whatever NumPy does. The inferred shapes still stand.
        return {}
    return {
        name: computed(np.asarray(array))
        for name, array in zip(names, arrays, strict=True)
        if isinstance(array, np.ndarray | np.generic)
    }


def standard_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def apply(
    node: onnx.NodeProto, inputs: Mapping[str, Value], opsets: Mapping[str, int]
) -> dict[str, Value]:
    """The outputs of a node that has no subgraph. InferenceError if its inputs do not fit it."""
    names = [name for name in node.output if name]
    standard = standard_domain(node.domain) == ""
    if standard and node.op_type == "Constant" and "value" in attributes(node):
        return {names[0]: stored(attributes(node)["value"].t)}
    if standard and node.op_type in ("Shape", "Size"):
        if (shape := inputs[node.input[0]].shape) is not None:
            return {names[0]: _measure(node, shape)}

    values = inputs.values()
    model = _model_of(node, inputs, opsets)
    types = {}
    if all(value.type is not None for value in values):
        inferred = shape_inference.infer_shapes(model, strict_mode=True)
        types = {info.name: info.type for info in inferred.graph.value_info}

    constant = all(value.constant for value in values) and not node.op_type.startswith(_RANDOM)
    doubts = [value.doubt for value in values if value.item.shape is None]
    doubts += [value.doubt for value in values if value.doubt]
    if standard and "Sequence" in node.op_type and node.op_type != "ReverseSequence":
        own = f"the contents of a sequence are not followed through {describe(node)}"
    else:
        why = "depends on the data" if types else "is not one that ONNX can infer"
        own = f"the shape of the output of {describe(node)} {why}"
    outputs = {}
    for name in names:
        value = Value(types.get(name), constant=constant)
        if value.item.shape is None or node.op_type == "SequenceLength":
            value = replace(value, doubt=doubts[0] if doubts else own)
        elif doubts and value.element in (onnx.TensorProto.INT64, onnx.TensorProto.INT32):
            value = replace(value, doubt=doubts[0])
        outputs[name] = value

    small = all(math.prod(value.shape or ()) <= _MOST_ELEMENTS_KEPT for value in outputs.values())
    if constant and small and all(value.data is not None for value in values):
        outputs.update(_evaluate(model, names))
    return outputs
