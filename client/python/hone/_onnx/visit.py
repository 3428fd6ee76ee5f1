"""A node of a model, with what is known of its inputs and of the nodes that read its outputs."""

from dataclasses import dataclass, field

import onnx

from hone._onnx.values import Shape, Value


class Skipped(Exception):
    """Says why a node makes no row."""


def shape_of(value: Value) -> Shape:
    if value.shape is None:
        raise Skipped(f"an input's shape is unknown: {value.doubt}")
    return value.shape


@dataclass(frozen=True, eq=False)
class Visit:
    """One node as a run would meet it."""

    node: onnx.NodeProto
    label: str
    inputs: list[Value]
    outputs: list[Value]
    opset: int
    fault: str  # why its inputs do not fit it, if they do not
    # None stands for the caller of the graph.
    readers: list["Visit | None"] = field(default_factory=list, repr=False)

    def input(self, index: int | None) -> Value | None:
        """None for an optional input that the node lacks."""
        if index is None or not any(self.node.input[index : index + 1]):
            return None
        return self.inputs[index]

    def only_reader(self, op_type: str) -> "Visit | None":
        """The node that reads this one's outputs, if it has this type and nothing else does."""
        if all(reader and reader.node.op_type == op_type for reader in self.readers):
            return next(iter(self.readers), None)
        return None
