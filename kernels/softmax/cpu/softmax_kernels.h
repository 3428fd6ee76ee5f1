// The softmax microkernels, registered by dtype and instruction set.

#ifndef HONE_KERNELS_SOFTMAX_CPU_SOFTMAX_KERNELS_H_
#define HONE_KERNELS_SOFTMAX_CPU_SOFTMAX_KERNELS_H_

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "kernels/backends/cpu/isa.h"
#include "kernels/core/dtype.h"

namespace hone::cpu {

// With t = pre * x, an element's exponential is exp(post * (t - max t)); see Softmax.
struct SoftmaxConstants {
  // Taking the maximum off every element can be saved where the exponents are moderate. The
  // exponentials of a segment are then 2^(rate * t - Shift(max)), with an integer shift.
  bool CanShift(float max) const { return std::abs(max * rate) < shift_limit; }
  float Shift(float max) const { return std::rint(max * rate); }

  // The base 2 logarithm of what a segment's exponentials have been divided by.
  double Offset(float max) const { return CanShift(max) ? Shift(max) : double{max} * rate; }

  float pre = 1;
  float post = 1;
  float rate = 1;         // post * log2(e)
  float shift_limit = 0;  // 0 for integers if their exponents can span more than 125
  bool log = false;
  float steps_per_unit = 1;  // an integer result is y * steps_per_unit + zero_point
  float zero_point = 0;
};

// `count` runs of `length` elements that follow one another in memory: whole rows, or pieces of
// one. Each has an entry in `maxima` and in `sums`.
struct Segments {
  const std::byte* x = nullptr;
  std::byte* y = nullptr;
  int64_t count = 0;
  int64_t length = 0;
  float* maxima = nullptr;
  float* sums = nullptr;
  float* kept = nullptr;  // null, or where the exponentials stay between passes; may be `y`

  // For 8-bit input, the exponential of an element that is i steps from the maximum.
  const float* table = nullptr;
  int64_t prefetch_bytes = 0;  // how far ahead of `x` the summing pass fetches
  bool stream = false;         // f32 results bypass the cache; `kept` is then not `y`
};

// `columns` rows that lie side by side, each with `width` elements that are `stride` apart.
struct Strip {
  enum Pass { kMaxima = 1, kSums = 2, kWrite = 4, kAll = 7 };

  const std::byte* x = nullptr;
  std::byte* y = nullptr;
  int64_t columns = 0;
  int64_t width = 0;
  int64_t stride = 0;
  // Three lines of `columns`, in whole vectors. Between passes the first holds the maxima and the
  // second the sums, and the caller may change them.
  float* scratch = nullptr;
  float* kept = nullptr;  // as in Segments
  int64_t kept_stride = 0;
  int64_t prefetch_bytes = 0;  // from `x` to the next strip
  bool stream = false;         // as in Segments; ignored unless rows are aligned to vectors
  Pass passes = kAll;
};

// `groups` times `group_rows` whole slabs of [width, inner]; with no inner axis a slab is a row. Up
// to three elements past them are read and written.
struct RowGroups {
  const std::byte* x = nullptr;
  std::byte* y = nullptr;
  int64_t groups = 0;
  int64_t width = 0;
  int64_t inner = 1;
  float* scratch = nullptr;  // ((width + 1) * inner + 6) floats a slab
};

struct SoftmaxKernels {
  using Pass = void (*)(const SoftmaxConstants&, const Segments&);

  int64_t lanes = 0;
  int64_t group_rows = 0;
  bool can_shift = false;  // it needs a fused multiply-add

  // Sets `maxima` to each segment's largest t, or to the lowest finite float if that is larger.
  Pass find_maxima = nullptr;
  // Sets `sums`, and `kept` if there is one. Entry i works on 2^i vectors at a time.
  std::array<Pass, 3> sum = {};
  Pass sum_from_table = nullptr;  // for 8-bit types; two vectors at a time
  // Writes each exponential times the segment's entry in `sums`; or, for the log form, each
  // exponent minus that entry.
  Pass write = nullptr;

  void (*strip)(const SoftmaxConstants&, const Strip&) = nullptr;
  void (*across)(const SoftmaxConstants&, const RowGroups&) = nullptr;
};

SoftmaxKernels SoftmaxKernelsFor(Isa isa, DType dtype);

}  // namespace hone::cpu

#endif  // HONE_KERNELS_SOFTMAX_CPU_SOFTMAX_KERNELS_H_
