#include "kernels/backends/cpu/runtime/peak_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/backends/cpu/runtime/peak_kernels.cc"
#include "hwy/foreach_target.h"
#include "kernels/backends/cpu/products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {
namespace {

// More independent chains than any core's latency times its number of pipes.
constexpr int kChains = kRegisters == 16 ? 12 : 24;

// Keeps the compiler from knowing any value.
volatile float zero = 0;

template <class Product, class... Vectors>
HWY_INLINE float Spin(int64_t steps, Vectors... sums) {
  if constexpr (sizeof...(sums) < kChains) {
    return Spin<Product>(steps, sums..., hn::Set(D(), zero));
  } else {
    const V factor = hn::Set(D(), zero);
    for (int64_t step = 0; step < steps; ++step) ((sums = Product::Add(sums, factor, sums)), ...);
    return (hn::GetLane(sums) + ...);
  }
}

template <class Product>
float Multiply(int64_t steps) {
  return Spin<Product>(steps);
}

void Copy(const std::byte* from, int64_t bytes, std::byte* to) {
  const float* source = reinterpret_cast<const float*>(from);
  float* target = reinterpret_cast<float*>(to);
  for (int64_t i = 0; i < bytes / 4; i += Lanes()) {
    hn::Stream(hn::Load(D(), source + i), D(), target + i);
  }
  hwy::FlushStream();
}

}  // namespace

PeakKernels MakePeakKernels([[maybe_unused]] Isa isa) {
  PeakKernels kernels = {.copy = &Copy};
  kernels.arithmetic[0] = {&Multiply<FloatProduct>, 2.0 * kChains * Lanes(), false};
#if HWY_TARGET == HWY_AVX3
  if (isa == Isa::kAvx3Bf16) {
    kernels.arithmetic[1] = {&Multiply<PairProduct>, 4.0 * kChains * Lanes(), true};
  }
#endif
  return kernels;
}

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hone::cpu {

PeakKernels PeakKernelsFor(Isa isa) { return HONE_CPU_FOR_ISA(isa, MakePeakKernels)(isa); }

}  // namespace hone::cpu
#endif
