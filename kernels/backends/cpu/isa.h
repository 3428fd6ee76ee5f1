// The instruction sets that the CPU kernels are compiled for.

#ifndef HONE_KERNELS_BACKENDS_CPU_ISA_H_
#define HONE_KERNELS_BACKENDS_CPU_ISA_H_

#include <array>
#include <string>
#include <vector>

namespace hone::cpu {

// Highway's targets, best first. kAvx3Bf16 is kAvx3 with bf16 dot products. kBaseline is whatever
// the compiler may always use, whose name depends on Highway's version: scalar, sse2 and so on.
enum class Isa { kAvx3Bf16, kAvx3, kAvx2, kSse4, kSve2, kSve, kNeon, kBaseline };

// The names of those that this build and this processor share, best first.
std::vector<std::string> UsableIsas();

// `name` must be one of UsableIsas().
Isa IsaNamed(const std::string& name);

}  // namespace hone::cpu

// The version of a per-target `function` for a usable `isa`. It needs hwy/highway.h.
#define HONE_CPU_FOR_ISA(isa, function)                                                \
  (std::array<decltype(&HWY_STATIC_DISPATCH(function)), 8>{                            \
      HWY_CHOOSE_AVX3(function), HWY_CHOOSE_AVX3(function), HWY_CHOOSE_AVX2(function), \
      HWY_CHOOSE_SSE4(function), HWY_CHOOSE_SVE2(function), HWY_CHOOSE_SVE(function),  \
      HWY_CHOOSE_NEON(function), &HWY_STATIC_DISPATCH(function)}[static_cast<int>(isa)])

#endif  // HONE_KERNELS_BACKENDS_CPU_ISA_H_
