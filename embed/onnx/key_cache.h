// The keys and values that a language model keeps from one run to the next. Every tensor here is
// batch x heads x length x depth.

#ifndef HONE_EMBED_ONNX_KEY_CACHE_H_
#define HONE_EMBED_ONNX_KEY_CACHE_H_

#include <optional>

#include "embed/onnx/attention.h"

namespace hone::onnx {

// Any past and then `fresh`, as that output.
absl::StatusOr<Tensor> Joined(Invocation& call, const std::optional<Tensor>& past,
                              const Tensor& fresh, const Edge* output);

// Turns pairs of a head's first elements by an angle that depends on their position.
struct Rotary {
  Tensor cosines, sines;  // positions x pairs
  bool interleaved;       // a pair is two neighbours, and not one from each half
};

// GroupQueryAttention's, where the sequences of a batch may differ in length. The caller may have
// bound the past and the present to the same memory.
struct KeyCache {
  std::optional<Tensor> past[2];  // of K, then of V
  const Edge* present[2];
  Tensor last_keys;  // for each sequence, its length with the new keys, less one
  int64_t total;     // the greatest such length
  std::optional<Rotary> rotary;
};

// Adds the K and V of `heads` to the cache, and makes `heads` the attention over all of that.
absl::Status Append(Invocation& call, const KeyCache& cache, Heads& heads);

}  // namespace hone::onnx

#endif  // HONE_EMBED_ONNX_KEY_CACHE_H_
