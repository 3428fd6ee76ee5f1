// Recognises an activation by its values, however an exporter has written it out.

#ifndef HONE_EMBED_ONNX_ACTIVATION_H_
#define HONE_EMBED_ONNX_ACTIVATION_H_

#include <optional>
#include <vector>

#include "embed/onnx/graph.h"
#include "kernels/matmul/activation.h"

namespace hone::onnx {

struct WrittenActivation {
  Activation function;
  std::vector<const Node*> nodes;  // the last makes the result, and nothing else reads the others
};

// The most nodes that compute one of hone's activations of `x`, which nothing else reads.
std::optional<WrittenActivation> FindActivation(const Edge& x);

// That of a FusedGemm.
std::optional<Activation> FusedActivation(const Node& node);

}  // namespace hone::onnx

#endif  // HONE_EMBED_ONNX_ACTIVATION_H_
