// Softmax as a kernel sees it. softmax.cc declares it as a user states it.

#ifndef HONE_KERNELS_SOFTMAX_SOFTMAX_H_
#define HONE_KERNELS_SOFTMAX_SOFTMAX_H_

#include <cstdint>

#include "kernels/core/problem.h"

namespace hone {

// The tensor is [outer, width, inner], and each of its outer * inner rows runs along `width`.
struct Softmax {
  int64_t rows() const { return outer * inner; }

  int64_t outer = 0;
  int64_t width = 0;
  int64_t inner = 1;
  bool log = false;

  // What multiplies a stored element: the user's beta times the input's quantization scale.
  double beta = 1;

  // beta in two f32 factors. With t = pre * x, an element's exponent is post * (t - max t).
  // `pre` is zero or a signed power of two, so t is exact and only the difference is rounded; it
  // is 1 when beta >= 1. `post` is positive, and post * log2(e) is finite.
  float pre = 1;
  float post = 1;

  // An integer result is round(y / scale) + zero_point, saturated. {1, 0} for floats.
  Quantization output;
};

inline const Softmax& SoftmaxOf(const Problem& problem) { return *problem.form<Softmax>(); }

std::vector<FamilyRule> SoftmaxFamilies();

}  // namespace hone

#endif  // HONE_KERNELS_SOFTMAX_SOFTMAX_H_
