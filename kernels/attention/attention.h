// Attention as a kernel sees it. attention.cc declares it as a user states it.

#ifndef HONE_KERNELS_ATTENTION_ATTENTION_H_
#define HONE_KERNELS_ATTENTION_ATTENTION_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/core/problem.h"

namespace hone {

struct Attention {
  static constexpr int64_t kMostDepth = 256;

  // In elements. They are 0 along an axis of size 1, and so wherever a mask is broadcast.
  struct Strides {
    int64_t At(int64_t b, int64_t h, int64_t i) const { return b * batch + h * head + i * row; }

    int64_t batch = 0, head = 0, row = 0, column = 0;
  };

  // The query heads that share a key head.
  int64_t group() const { return heads / key_heads; }

  // Query `i` sees no key from this one on. `length` is its batch's, or `keys` if there is none.
  int64_t EndOfKeys(int64_t i, int64_t length) const {
    const int64_t end =
        causal ? std::min(length, i + 1 + offset.value_or(length - queries)) : length;
    return std::clamp<int64_t>(end, 0, keys);
  }

  int64_t batch = 0, heads = 0, key_heads = 1, queries = 0, keys = 0;
  int64_t depth = 0, value_depth = 0;
  Strides q, k, v, y;
  bool aligned = true;   // every row of those starts at a multiple of 16 bytes, and is that long
  bool repeats = false;  // an axis of Q, K or V has a stride of 0

  double scale = 1;
  bool causal = false;
  std::optional<int64_t> offset;  // from -queries to keys

  // Among the inputs.
  std::optional<size_t> mask, lengths;
  Strides mask_strides;
  bool mask_is_bool = false;
};

inline const Attention& AttentionOf(const Problem& problem) { return *problem.form<Attention>(); }

std::vector<FamilyRule> AttentionFamilies();

}  // namespace hone

#endif  // HONE_KERNELS_ATTENTION_ATTENTION_H_
