#include "kernels/softmax/cpu/softmax_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/softmax/cpu/softmax_kernels.cc"
#include "hwy/foreach_target.h"
#include "kernels/softmax/cpu/softmax_lanes-inl.h"
#include "kernels/softmax/cpu/softmax_segments-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {
namespace {

template <DType kType>
SoftmaxKernels KernelsOf() {
  SoftmaxKernels kernels = {
      .lanes = Lanes(),
      .group_rows = kBlockLanes,
      .can_shift = kFused,
      .find_maxima = &FindMaxima<kType>,
      .sum = {&SumComputed<kType, 1>, &SumComputed<kType, 2>, &SumComputed<kType, 4>},
      .write = &WriteResults<kType>,
      .strip = &SoftmaxOfStrip<kType>,
      .across = &SoftmaxAcrossRows<kType>};
  if constexpr (SizeOf(kType) == 1) kernels.sum_from_table = &SumLookedUp<kType>;
  return kernels;
}

}  // namespace

SoftmaxKernels MakeSoftmaxKernels(DType dtype) {
  switch (dtype) {
    case DType::kF32:
      return KernelsOf<DType::kF32>();
    case DType::kF16:
      return KernelsOf<DType::kF16>();
    case DType::kBf16:
      return KernelsOf<DType::kBf16>();
    case DType::kQasymm8:
      return KernelsOf<DType::kQasymm8>();
    case DType::kQasymm8Signed:
    case DType::kQs8:  // only the constants differ
      return KernelsOf<DType::kQs8>();
    case DType::kQs16:
      return KernelsOf<DType::kQs16>();
    default:
      return {};
  }
}

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hone::cpu {

SoftmaxKernels SoftmaxKernelsFor(Isa isa, DType dtype) {
  return HONE_CPU_FOR_ISA(isa, MakeSoftmaxKernels)(dtype);
}

}  // namespace hone::cpu
#endif
