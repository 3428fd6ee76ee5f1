#include "kernels/backends/cpu/isa.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "hwy/targets.h"

namespace hone::cpu {
namespace {

struct Target {
  Isa isa;
  const char* name;
  int64_t bit;
};

constexpr Target kTargets[] = {
    {Isa::kAvx3Bf16, "avx3_bf16", HWY_AVX3}, {Isa::kAvx3, "avx3", HWY_AVX3},
    {Isa::kAvx2, "avx2", HWY_AVX2},          {Isa::kSse4, "sse4", HWY_SSE4},
    {Isa::kSve2, "sve2", HWY_SVE2},          {Isa::kSve, "sve", HWY_SVE},
    {Isa::kNeon, "neon", HWY_NEON},
};

bool HasBf16DotProducts() {
#if HWY_ARCH_X86
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

}  // namespace

std::vector<std::string> UsableIsas() {
  const int64_t usable = (hwy::SupportedTargets() | HWY_STATIC_TARGET) & HWY_TARGETS;
  std::vector<std::string> names;
  for (const Target& target : kTargets) {
    if ((usable & target.bit) != 0 && (target.isa != Isa::kAvx3Bf16 || HasBf16DotProducts())) {
      names.push_back(target.name);
    }
  }
  const std::string baseline = absl::AsciiStrToLower(hwy::TargetName(HWY_STATIC_TARGET));
  if (std::ranges::count(names, baseline) == 0) names.push_back(baseline);
  return names;
}

Isa IsaNamed(const std::string& name) {
  const Target* found = std::ranges::find(kTargets, name, &Target::name);
  return found == std::end(kTargets) ? Isa::kBaseline : found->isa;
}

}  // namespace hone::cpu
