#include "embed/onnx/graph.h"

#include <algorithm>

namespace hone::onnx {
namespace {

std::optional<DType> DTypeOf(ONNXTensorElementDataType element) {
  constexpr std::pair<ONNXTensorElementDataType, DType> kTypes[] = {
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, DType::kF32},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, DType::kU8},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8, DType::kI8},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32, DType::kI32},
      {ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL, DType::kBool}};
  for (const auto& [theirs, ours] : kTypes) {
    if (theirs == element) return ours;
  }
  return std::nullopt;
}

void ReadType(Edge& edge) {
  const OrtTypeInfo* stated = nullptr;
  // An edge may have no type, which is an error to ONNX Runtime.
  if (!Ort::Status(Ort::GetApi().GetValueInfoTypeInfo(edge.ort, &stated)).IsOK() || !stated) return;
  const Ort::ConstTypeInfo type(stated);
  if (type.GetONNXType() != ONNX_TYPE_TENSOR) return;
  const auto tensor = type.GetTensorTypeAndShapeInfo();
  edge.dtype = DTypeOf(tensor.GetElementType());
  if (tensor.HasShape()) edge.shape = tensor.GetShape();
}

void ReadAttribute(Ort::ConstOpAttr attribute, Node& node) {
  auto& value = node.attributes[attribute.GetName()];
  const OrtOpAttrType type = attribute.GetType();
  if (type == ORT_OP_ATTR_INT) Ort::ThrowOnError(attribute.GetValue(value.emplace<int64_t>()));
  if (type == ORT_OP_ATTR_FLOAT) Ort::ThrowOnError(attribute.GetValue(value.emplace<float>()));
  if (type == ORT_OP_ATTR_STRING)
    Ort::ThrowOnError(attribute.GetValue(value.emplace<std::string>()));
  if (type == ORT_OP_ATTR_INTS) Ort::ThrowOnError(attribute.GetValueArray(value.emplace<Shape>()));
}

}  // namespace

int64_t Edge::SizeAt(int axis) const {
  const int64_t index = axis < 0 ? axis + rank() : axis;
  return index >= 0 && index < rank() ? (*shape)[index] : kOpen;
}

bool Edge::HasOneElement() const {
  return shape && std::ranges::count(*shape, 1) == std::ssize(*shape);
}

Tensor Edge::Data() const {
  Ort::ConstValue value;
  Ort::ThrowOnError(ort.GetInitializer(value));
  return ViewOf(value, dtype.value());
}

std::optional<double> Edge::Scalar() const {
  if (!is_constant || !dtype || !HasOneElement() || rank() > 1) return std::nullopt;
  return LoadElement(*dtype, Data().as<std::byte>(), 0);
}

const Node* Edge::SoleReader(absl::string_view op) const {
  const Node* reader = readers.size() == 1 ? readers[0] : nullptr;
  return reader && (op.empty() || reader->op == op) ? reader : nullptr;
}

const Node* Edge::PrivateMaker(absl::string_view op) const {
  return maker && maker->op == op && SoleReader() ? maker : nullptr;
}

Graph::Graph(Ort::ConstGraph graph) {
  for (const Ort::ConstNode& shown : graph.GetNodes()) {
    Node& node = nodes_.emplace_back();
    node.ort = shown;
    node.version = shown.GetSinceVersion();
    const std::string domain = shown.GetDomain();
    if (shown.GetEpName().empty())
      node.op = (domain.empty() ? "" : domain + ".") + shown.GetOperatorType();
    for (const Ort::ConstValueInfo& info : shown.GetInputs()) {
      Edge* const edge = Meet(info);
      node.inputs.push_back(edge);
      if (edge && !std::ranges::count(edge->readers, &node)) edge->readers.push_back(&node);
    }
    for (const Ort::ConstValueInfo& info : shown.GetImplicitInputs())
      Meet(info)->readers.push_back(nullptr);
    for (const Ort::ConstValueInfo& info : shown.GetOutputs()) {
      Edge* const edge = Meet(info);
      node.outputs.push_back(edge);
      if (edge) edge->maker = &node;
    }
    node.name = shown.GetName();
    if (node.name.empty() && node.Out()) node.name = node.Out()->name;
    for (const Ort::ConstOpAttr& attribute : shown.GetAttributes()) ReadAttribute(attribute, node);
  }
  for (const Ort::ConstValueInfo& info : graph.GetOutputs()) Meet(info)->readers.push_back(nullptr);
}

Edge* Graph::Meet(Ort::ConstValueInfo info) {
  if (!info) return nullptr;
  const auto [place, is_new] = edges_.try_emplace(info.GetName());
  Edge& edge = place->second;
  if (is_new) {
    edge = {.name = place->first, .is_constant = info.IsConstantInitializer(), .ort = info};
    ReadType(edge);
  }
  return &edge;
}

Tensor ViewOf(Ort::ConstValue value, DType dtype) {
  return {dtype, value.GetTensorTypeAndShapeInfo().GetShape(), value.GetTensorRawData()};
}

}  // namespace hone::onnx
