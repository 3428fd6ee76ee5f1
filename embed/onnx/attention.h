// Attention over views of a model's tensors, as one call of hone's operator.

#ifndef HONE_EMBED_ONNX_ATTENTION_H_
#define HONE_EMBED_ONNX_ATTENTION_H_

#include <optional>

#include "embed/onnx/kernel.h"

namespace hone::onnx {

// Swaps the heads and the length of a tensor, either way.
inline constexpr int64_t kSwapHeads[] = {0, 2, 1, 3};

// The operands and attributes of hone's attention. Q, K and V are batch x heads x length x depth,
// with any strides.
struct Heads {
  Shape ScoresShape() const { return {q.shape[0], q.shape[1], q.shape[2], k.shape[2]}; }
  Shape ResultShape() const;

  Tensor q, k, v;
  std::optional<Tensor> mask, lengths;
  std::optional<double> scale;
  bool causal = false;
  std::optional<int64_t> offset;
  bool heads_last = true;
};

// `y` is dense, and has the elements of a ResultShape.
absl::Status Attend(const Kernel& kernel, Invocation& call, Heads heads, const Tensor& y);

}  // namespace hone::onnx

#endif  // HONE_EMBED_ONNX_ATTENTION_H_
