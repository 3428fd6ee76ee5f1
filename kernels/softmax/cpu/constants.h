// What the CPU's softmax plans take from their problem.

#ifndef HONE_KERNELS_SOFTMAX_CPU_CONSTANTS_H_
#define HONE_KERNELS_SOFTMAX_CPU_CONSTANTS_H_

#include <numbers>

#include "kernels/softmax/cpu/softmax_kernels.h"
#include "kernels/softmax/softmax.h"

namespace hone::cpu {

inline SoftmaxConstants ConstantsOf(const Softmax& softmax) {
  return {.pre = softmax.pre,
          .post = softmax.post,
          .rate = softmax.post * std::numbers::log2e_v<float>,
          .log = softmax.log,
          .steps_per_unit = static_cast<float>(1 / softmax.output.scale),
          .zero_point = static_cast<float>(softmax.output.zero_point)};
}

// Whether the exponentials can wait in the output for the last pass.
inline bool CanKeepInOutput(const Problem& problem) {
  return problem.dtype() == DType::kF32 && !SoftmaxOf(problem).log;
}

}  // namespace hone::cpu

#endif  // HONE_KERNELS_SOFTMAX_CPU_CONSTANTS_H_
