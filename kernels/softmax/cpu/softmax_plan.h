// What the CPU's softmax plans take from their problem and config.

#ifndef HONE_KERNELS_SOFTMAX_CPU_SOFTMAX_PLAN_H_
#define HONE_KERNELS_SOFTMAX_CPU_SOFTMAX_PLAN_H_

#include <numbers>

#include "kernels/backends/cpu/cpu_family.h"
#include "kernels/backends/cpu/cpu_plan.h"
#include "kernels/softmax/cpu/softmax_kernels.h"
#include "kernels/softmax/softmax.h"

namespace hone::cpu {

class SoftmaxPlan : public CpuPlan {
 protected:
  SoftmaxPlan(const Problem& problem, const Config& config)
      : softmax_(SoftmaxOf(problem)),
        kernels_(SoftmaxKernelsFor(IsaOf(config), problem.dtype())),
        element_bytes_(SizeOf(problem.dtype())),
        threads_(config["threads"]) {}

  const Softmax softmax_;
  const SoftmaxKernels kernels_;
  const int64_t element_bytes_;
  const int threads_;
  SoftmaxConstants constants_ = {.pre = softmax_.pre,
                                 .post = softmax_.post,
                                 .rate = softmax_.post * std::numbers::log2e_v<float>,
                                 .log = softmax_.log,
                                 .steps_per_unit = static_cast<float>(1 / softmax_.output.scale),
                                 .zero_point = static_cast<float>(softmax_.output.zero_point)};
};

// Whether the exponentials can wait in the output for the last pass.
inline bool CanKeepInOutput(const Problem& problem) {
  return problem.dtype() == DType::kF32 && !SoftmaxOf(problem).log;
}

}  // namespace hone::cpu

#endif  // HONE_KERNELS_SOFTMAX_CPU_SOFTMAX_PLAN_H_
