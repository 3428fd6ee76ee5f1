// A piece is some nodes of a graph that hone can run as one. Pieces that have the same pattern,
// such as one from each layer of a model, are timed together, and are all taken or all left.

#ifndef HONE_EMBED_ONNX_PIECE_H_
#define HONE_EMBED_ONNX_PIECE_H_

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "embed/onnx/graph.h"
#include "embed/onnx/planner.h"

namespace hone::onnx {

class Invocation;

class Piece {
 public:
  virtual ~Piece() = default;

  // Packs its weights, while the graph is being shown. If it has any, ONNX Runtime drops its own
  // copy of every constant that the nodes read, so the piece must Keep the others.
  virtual absl::Status Load() { return absl::OkStatus(); }

  // Safe from any thread.
  virtual absl::Status Run(Invocation& call) const = 0;

  // The other nodes that read its results. Null stands for the caller, as in an Edge.
  std::set<const Node*> Readers() const;

  // Says what the nodes compute at any size, and which operators read the results. Those may be
  // ones that ONNX Runtime would have fused with the nodes.
  std::string Pattern() const;

  std::vector<const Node*> nodes;  // the first gives the piece its name
  std::string details;             // what the pattern needs beyond the operators' names
  bool has_weights = false;

  // Set once it is taken.
  std::shared_ptr<const Planner> planner;
  std::function<void(const Planned&)> trace;      // told of each call of a kernel, unless empty
  std::map<const Edge*, size_t> inputs, outputs;  // their places in the fused node
  std::map<const Edge*, Tensor> kept;

 protected:
  // Copies the edge if it is a constant.
  void Keep(const Edge* edge);
};

// The nodes that are in pieces already.
using Claimed = std::set<const Node*>;

// Each of these gives the piece that `node` is at the heart of, or null.
std::unique_ptr<Piece> FindWrittenAttention(const Node& node, const Claimed& claimed);
std::unique_ptr<Piece> FindAttentionNode(const Node& node, const Claimed& claimed);
std::unique_ptr<Piece> FindProducts(const Node& node, const Claimed& claimed);
std::unique_ptr<Piece> FindSoftmax(const Node& node, const Claimed& claimed);

// No two share a node. What is found does not depend on what is tuned.
std::vector<std::shared_ptr<Piece>> FindPieces(const Graph& graph);

}  // namespace hone::onnx

#endif  // HONE_EMBED_ONNX_PIECE_H_
