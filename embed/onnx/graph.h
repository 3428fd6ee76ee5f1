// A copy of the graph that ONNX Runtime shows the provider, in a form that is easy to search.

#ifndef HONE_EMBED_ONNX_GRAPH_H_
#define HONE_EMBED_ONNX_GRAPH_H_

#include <onnxruntime_cxx_api.h>

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "embed/onnx/tensor.h"

namespace hone::onnx {

struct Node;

// A tensor that nodes make and read.
struct Edge {
  static constexpr int64_t kOpen = -1;

  int64_t rank() const { return shape ? std::ssize(*shape) : kOpen; }
  int64_t SizeAt(int axis) const;  // it counts from the end if negative
  bool HasOneElement() const;

  // A constant's elements. Like each `ort` here, it is valid only while the graph is being shown.
  Tensor Data() const;

  // The value of a constant of one element and at most one axis.
  std::optional<double> Scalar() const;

  // The node that reads it, if that has this operator and nothing else reads it. Any will do for
  // "".
  const Node* SoleReader(absl::string_view op = "") const;

  // The node that makes it, if that has this operator and only one node reads it.
  const Node* PrivateMaker(absl::string_view op) const;

  std::string name;
  std::optional<DType> dtype;  // if it is one of hone's
  std::optional<Shape> shape;  // with kOpen for a size that only a run shows
  bool is_constant = false;
  const Node* maker = nullptr;
  std::vector<const Node*> readers;  // null stands for the graph's caller, or for a subgraph
  Ort::ConstValueInfo ort;
};

struct Node {
  using Attribute = std::variant<std::monostate, int64_t, float, std::string, Shape>;

  // Null for an optional one that the node lacks.
  const Edge* In(size_t index) const { return index < inputs.size() ? inputs[index] : nullptr; }
  const Edge* Out(size_t index = 0) const {
    return index < outputs.size() ? outputs[index] : nullptr;
  }

  // Of two inputs, the one that is not `edge`.
  const Edge* Other(const Edge* edge) const { return inputs[inputs[0] == edge ? 1 : 0]; }

  // An attribute: int64_t, float, std::string or Shape.
  template <typename T>
  T Get(const std::string& attribute, T absent = {}) const {
    const auto found = attributes.find(attribute);
    const T* value = found == attributes.end() ? nullptr : std::get_if<T>(&found->second);
    return value ? *value : absent;
  }
  bool Flag(const std::string& attribute) const { return Get<int64_t>(attribute) != 0; }

  std::string op;  // "MatMul", "com.microsoft.FusedGemm"; empty if another provider has the node
  std::string name;
  int version = 0;  // the opset in which its operator last changed
  std::vector<const Edge*> inputs, outputs;
  std::map<std::string, Attribute> attributes;
  Ort::ConstNode ort;
};

class Graph {
 public:
  explicit Graph(Ort::ConstGraph graph);
  Graph(const Graph&) = delete;

  const std::deque<Node>& nodes() const { return nodes_; }  // in an order in which they can run
  const Edge& edge(const std::string& name) const { return edges_.at(name); }

 private:
  Edge* Meet(Ort::ConstValueInfo info);

  std::deque<Node> nodes_;
  std::map<std::string, Edge> edges_;
};

// `dtype` is the value's own.
Tensor ViewOf(Ort::ConstValue value, DType dtype);

}  // namespace hone::onnx

#endif  // HONE_EMBED_ONNX_GRAPH_H_
