// The vector code of attention that the tiles of a product do not cover. Scores are scaled. For
// each query, the *top* is its highest score so far, and its *total* and its sums are relative to
// that.

#ifndef HONE_KERNELS_ATTENTION_CPU_SOFTMAX_STEPS_H_
#define HONE_KERNELS_ATTENTION_CPU_SOFTMAX_STEPS_H_

#include <cstddef>
#include <cstdint>

#include "kernels/backends/cpu/isa.h"
#include "kernels/core/dtype.h"

namespace hone::cpu {

// A lane is a query, and each array has rows of `width` of them, in whole vectors.
struct QueryPanel {
  int64_t width = 0;
  float *tops = nullptr, *totals = nullptr;
  float* sums = nullptr;
  int64_t value_depth = 0;
};

// Some keys of K or V as they are stored.
struct KeyRows {
  const std::byte* data = nullptr;
  int64_t stride = 0, keys = 0, depth = 0;  // in elements
};

struct AttentionKernels {
  // In whole vectors.
  void (*scale)(float* values, int64_t count, float factor) = nullptr;

  // Adds `mask` to the scores. If it `selects`, minus infinity there hides even a NaN.
  void (*add_mask)(float* scores, const float* mask, int64_t count, bool selects) = nullptr;

  // Turns a row of scores for each key into weights, and shrinks the panel's sums to suit.
  void (*weigh_panel)(const QueryPanel&, float* scores, int64_t keys) = nullptr;

  // The same for one query, whose scores and sums are padded to whole vectors.
  void (*weigh_row)(const QueryPanel&, float* scores, int64_t keys) = nullptr;

  // These take the rows of `queries` and `sums` with a pitch of kMostDepth, in fours. `score` also
  // fetches the same keys of `later`.
  void (*score)(const float* queries, int64_t rows, const KeyRows& k, const KeyRows& later,
                float* scores, int64_t pitch) = nullptr;
  void (*mix)(const float* weights, int64_t pitch, int64_t rows, const KeyRows& v,
              const KeyRows& later, float* sums) = nullptr;

  // Writes `count` sums over their total, or zeros if that is 0. It reads whole vectors.
  void (*finish)(const float* sums, float total, int64_t count, std::byte* to) = nullptr;
};

AttentionKernels AttentionKernelsFor(Isa isa, DType dtype);

}  // namespace hone::cpu

#endif  // HONE_KERNELS_ATTENTION_CPU_SOFTMAX_STEPS_H_
