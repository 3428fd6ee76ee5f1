// Measures a device's memory bandwidth and arithmetic rate.

#include <algorithm>
#include <cmath>

#include "base/status.h"
#include "kernels/backends/gpu/recipe.h"
#include "kernels/backends/gpu/runtime/peak_wgmma.cl.inc"
#include "kernels/backends/gpu/runtime/peaks.cl.inc"
#include "kernels/backends/gpu/runtime/recipe_device.h"

namespace hone::gpu {
namespace {

absl::StatusOr<double> BestSeconds(Device& device, absl::string_view source, Launch launch,
                                   const Operands& operands) {
  Recipe recipe;
  recipe.Define("HAS_MMA", device.info().features.contains(kMma)).Append(source);
  recipe.launches = {std::move(launch)};
  HONE_ASSIGN_OR_RETURN(const auto plan, MakeRecipePlan(std::move(recipe), device));
  double best = INFINITY;
  for (int run = 0; run < 5; ++run) {
    HONE_ASSIGN_OR_RETURN(const double microseconds, plan->Run(operands));
    best = std::min(best, microseconds / 1e6);
  }
  return best;
}

}  // namespace

absl::StatusOr<DeviceLimits> RecipeDevice::MeasureLimits(DType dtype) {
  const int64_t group = std::min<int64_t>(128, info().max_work_group);
  const int64_t bytes =
      std::min<int64_t>(info().is_gpu ? 512 << 20 : 128 << 20, info().max_buffer_bytes);
  HONE_ASSIGN_OR_RETURN(const auto from, Allocate(bytes));
  HONE_ASSIGN_OR_RETURN(const auto to, Allocate(bytes));
  HONE_RETURN_IF_ERROR(from->Fill(0, bytes, std::byte{0x3c}));
  const Operands operands = {.inputs = {from.get()}, .outputs = {to.get()}};

  const Launch copy = {
      "copy", {{"from", Memory::kInput}, {"to", Memory::kOutput}}, bytes / 16 / group, group};
  HONE_ASSIGN_OR_RETURN(const double copy_seconds,
                        BestSeconds(*this, kPeaksSource, copy, operands));

  struct Unit {
    const char* source;
    const char* kernel;
    double flops_an_item;  // in one round
  };
  Unit unit = {kPeaksSource, "multiply_add", 2 * 64};
  if (dtype != DType::kF32 && info().features.contains(kWgmma)) {
    unit = {kPeakWgmmaSource, "multiply_wgmma", 8 * 2.0 * 64 * 64 * 16 / 128};
  } else if (dtype != DType::kF32 && info().features.contains(kMma)) {
    unit = {kPeaksSource, "multiply_mma", 8 * 2.0 * 16 * 8 * 16 / 32};
  }
  constexpr int kRounds = 1000;
  const Launch arithmetic = {unit.kernel,
                             {{"rounds", kRounds}, {"to", Memory::kOutput}},
                             info().compute_units * 32,
                             group};
  HONE_ASSIGN_OR_RETURN(const double seconds,
                        BestSeconds(*this, unit.source, arithmetic, operands));
  return DeviceLimits{.bytes_per_second = 32.0 * copy.groups * group / copy_seconds,
                      .flops = unit.flops_an_item * kRounds * arithmetic.groups * group / seconds};
}

}  // namespace hone::gpu
