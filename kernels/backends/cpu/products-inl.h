// The two ways to add products to a vector of f32 sums.

#if defined(HONE_KERNELS_BACKENDS_CPU_PRODUCTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef HONE_KERNELS_BACKENDS_CPU_PRODUCTS_INL_H_
#undef HONE_KERNELS_BACKENDS_CPU_PRODUCTS_INL_H_
#else
#define HONE_KERNELS_BACKENDS_CPU_PRODUCTS_INL_H_
#endif

#include "kernels/backends/cpu/elements-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {

inline constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;

struct FloatProduct {
  static HWY_INLINE V Add(V a, V b, V sum) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    // Given the choice of forms, g++ moves sums between registers and at last spills one.
    asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
#else
    return hn::MulAdd(a, b, sum);
#endif
  }
};

#if HWY_TARGET == HWY_AVX3
// Each lane holds two bf16 values that follow one another along k. Highway lacks the instruction,
// and its intrinsic cannot be inlined into code for this target.
struct PairProduct {
  static HWY_INLINE V Add(V a, V b, V sum) {
    asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};
#endif

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // HONE_KERNELS_BACKENDS_CPU_PRODUCTS_INL_H_
