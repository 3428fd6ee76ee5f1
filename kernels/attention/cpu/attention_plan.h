// What attention's plans do alike: find the rows of the operands, and read the mask.

#ifndef HONE_KERNELS_ATTENTION_CPU_ATTENTION_PLAN_H_
#define HONE_KERNELS_ATTENTION_CPU_ATTENTION_PLAN_H_

#include <cmath>
#include <cstring>

#include "kernels/attention/attention.h"
#include "kernels/attention/cpu/softmax_steps.h"
#include "kernels/backends/cpu/cpu_family.h"
#include "kernels/backends/cpu/cpu_plan.h"
#include "kernels/backends/cpu/pack_kernels.h"
#include "kernels/backends/cpu/range.h"

namespace hone::cpu {

class AttentionPlan : public CpuPlan {
 protected:
  // No vector has more floats.
  static constexpr int64_t kWidestVector = 64;

  AttentionPlan(const Problem& problem, const Config& config)
      : a_(AttentionOf(problem)),
        dtype_(problem.dtype()),
        threads_(static_cast<int>(config["threads"])),
        pack_(PackKernelsFor(IsaOf(config), dtype_)),
        kernels_(AttentionKernelsFor(IsaOf(config), dtype_)) {}

  std::byte* RowOf(const Buffer* x, const Attention::Strides& strides, int64_t b, int64_t h,
                   int64_t i) const {
    return x->host_data() + strides.At(b, h, i) * SizeOf(dtype_);
  }

  int64_t LengthOf(const Operands& operands, int64_t b) const {
    if (!a_.lengths) return a_.keys;
    int32_t length;
    std::memcpy(&length, operands.inputs[*a_.lengths]->host_data() + 4 * b, sizeof length);
    return length;
  }

  // What is added to those scores of a query. `to` has room for whole vectors.
  void ReadMask(const Operands& operands, int64_t b, int64_t h, int64_t i, Range keys,
                float* to) const {
    const int64_t step = a_.mask_strides.column,
                  at = a_.mask_strides.At(b, h, i) + keys.begin * step;
    const std::byte* const mask = operands.inputs[*a_.mask]->host_data();
    if (a_.mask_is_bool) {
      constexpr float kHiddenOrSeen[] = {-HUGE_VALF, 0};
      for (int64_t j = 0; j < keys.size(); ++j)
        to[j] = kHiddenOrSeen[mask[at + j * step] != std::byte{0}];
    } else if (step == 1) {
      pack_.rows({mask + at * SizeOf(dtype_), 1, keys.size(), true, 0}, to, 0);
    } else {
      for (int64_t j = 0; j < keys.size(); ++j) to[j] = LoadElement(dtype_, mask, at + j * step);
    }
  }

  const Attention a_;
  const DType dtype_;
  const int threads_;
  const PackKernels pack_;
  const AttentionKernels kernels_;
};

}  // namespace hone::cpu

#endif  // HONE_KERNELS_ATTENTION_CPU_ATTENTION_PLAN_H_
