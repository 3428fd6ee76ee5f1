// Finds out what a device can do beyond OpenCL C 1.2, by trying it.

#include <algorithm>
#include <cstdlib>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "kernels/backends/opencl/recipe.h"
#include "kernels/backends/opencl/runtime/opencl_device.h"
#include "kernels/backends/opencl/runtime/probe_wgmma.cl.inc"
#include "kernels/backends/opencl/runtime/probes.cl.inc"

namespace hone::opencl {
namespace {

constexpr int kProbeItems = 128;

// Every work item of a probe writes 1 if it saw the right value.
bool Passes(Device& device, absl::string_view source, absl::string_view macro, int64_t value = 1) {
  Recipe recipe;
  recipe.Define(macro, value).Append(source);
  recipe.launches = {{"probe", {{"right", Memory::kOutput}}, 1, kProbeItems}};
  Bytes right(kProbeItems);
  const auto plan = MakeRecipePlan(std::move(recipe), device);
  const auto output = device.Upload(right);
  return plan.ok() && output.ok() && (*plan)->Run({.outputs = {output->get()}}).ok() &&
         (*output)->Read(0, absl::MakeSpan(right)).ok() &&
         std::ranges::count(right, std::byte{1}) == kProbeItems;
}

// What one work group can have on each NVIDIA architecture, in KiB.
int64_t LocalMemoryOf(int architecture) {
  if (architecture == 80 || architecture == 87) return 163;
  return architecture >= 90 && architecture < 120 ? 227 : 99;
}

}  // namespace

void OpenClDevice::ProbeFeatures(absl::string_view extensions) {
  if ((absl::StrContains(extensions, "cl_khr_subgroups") ||
       absl::StrContains(extensions, "cl_intel_subgroups")) &&
      Passes(*this, kProbesSource, "PROBE_SUB_GROUPS")) {
    info_.features.insert(kSubGroups);
  }
  int architecture;
  if (std::getenv("HONE_PORTABLE") != nullptr ||
      !absl::SimpleAtoi(absl::StripPrefix(info_.isa, "sm_"), &architecture) || architecture < 70 ||
      !Passes(*this, kProbesSource, "PROBE_PTX")) {
    return;
  }
  info_.features.insert(kPtx);
  if (architecture < 80 || !Passes(*this, kProbesSource, "PROBE_MMA")) return;
  info_.features.insert(kMma);
  // The driver sets a little of it aside.
  const int64_t local_bytes = (LocalMemoryOf(architecture) - 1) << 10;
  if (Passes(*this, kProbesSource, "PROBE_LOCAL_BYTES", local_bytes)) {
    info_.local_memory_bytes = local_bytes;
  }
  if (architecture == 90 && Passes(*this, kProbeWgmmaSource, "PROBE_WGMMA")) {
    info_.features.insert(kWgmma);
  }
}

}  // namespace hone::opencl
