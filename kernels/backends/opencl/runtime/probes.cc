// Finds out what a device can do beyond OpenCL C 1.2, by trying it.

#include <algorithm>
#include <cstdlib>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "kernels/backends/opencl/recipe.h"
#include "kernels/backends/opencl/runtime/binary_folder.h"
#include "kernels/backends/opencl/runtime/opencl_device.h"
#include "kernels/backends/opencl/runtime/probe_wgmma.cl.inc"
#include "kernels/backends/opencl/runtime/probes.cl.inc"

namespace hone::opencl {
namespace {

constexpr int kProbeItems = 128;

// Every work item of a probe writes 1 if it saw the right value.
absl::Status RunProbe(Device& device, absl::string_view source, absl::string_view macro,
                      int64_t value = 1, const char* options = kBuildOptions) {
  Recipe recipe;
  recipe.Define(macro, value).Append(source).build_options = options;
  const int64_t items = std::min<int64_t>(kProbeItems, device.unprobed().max_work_group);
  recipe.launches = {{"probe", {{"right", Memory::kOutput}}, 1, items}};
  Bytes right(items);
  HONE_ASSIGN_OR_RETURN(const auto plan, MakeRecipePlan(std::move(recipe), device));
  HONE_ASSIGN_OR_RETURN(const auto output, device.Upload(right));
  HONE_RETURN_IF_ERROR(plan->Run({.outputs = {output.get()}}).status());
  HONE_RETURN_IF_ERROR(output->Read(0, absl::MakeSpan(right)));
  if (std::ranges::count(right, std::byte{1}) == items) return absl::OkStatus();
  return Internal("its result is wrong");
}

// What one work group can have on each NVIDIA architecture, in KiB.
int64_t LocalMemoryOf(int architecture) {
  if (architecture == 80 || architecture == 87) return 163;
  return architecture >= 90 && architecture < 120 ? 227 : 99;
}

void ProbeSubGroups(Device& device, DeviceInfo& info) {
  if (RunProbe(device, kProbesSource, "PROBE_SUB_GROUPS").ok()) {
    info.features.insert(kSubGroups);
  } else if (RunProbe(device, kProbesSource, "PROBE_SUB_GROUPS", 1, kBuildOptions2).ok()) {
    // As with AMD's compiler, which declares them only for OpenCL C 2.0.
    info.features.insert({kSubGroups, kOpenClC2});
  }
}

void ProbePtx(Device& device, int architecture, DeviceInfo& info) {
  if (!RunProbe(device, kProbesSource, "PROBE_PTX").ok()) return;
  info.features.insert(kPtx);
  if (architecture < 80 || !RunProbe(device, kProbesSource, "PROBE_MMA").ok()) return;
  info.features.insert(kMma);
  // The driver sets a little of it aside.
  const int64_t local_bytes = (LocalMemoryOf(architecture) - 1) << 10;
  if (RunProbe(device, kProbesSource, "PROBE_LOCAL_BYTES", local_bytes).ok()) {
    info.local_memory_bytes = local_bytes;
  }
  if (architecture == 90 && RunProbe(device, kProbeWgmmaSource, "PROBE_WGMMA").ok()) {
    info.features.insert(kWgmma);
  }
}

}  // namespace

absl::Status OpenClDevice::SelfTest() { return RunProbe(*this, kProbesSource, "PROBE_NOTHING"); }

DeviceInfo OpenClDevice::Probed() {
  DeviceInfo info = unprobed_;
  const std::string extensions = device_.getInfo<CL_DEVICE_EXTENSIONS>();
  const bool sub_groups = absl::StrContains(extensions, "cl_khr_subgroups") ||
                          absl::StrContains(extensions, "cl_intel_subgroups");
  int architecture = 0;
  const bool ptx = std::getenv("HONE_PORTABLE") == nullptr &&
                   absl::SimpleAtoi(absl::StripPrefix(info.isa, "sm_"), &architecture) &&
                   architecture >= 70;
  if (!sub_groups && !ptx) return info;

  const std::string key =
      absl::StrCat(info.Model(), info.driver, extensions, ptx, kProbesSource, kProbeWgmmaSource);
  if (const std::optional<std::string> kept = LoadBinary(options_.program_cache, key)) {
    const std::vector<std::string> words = absl::StrSplit(*kept, ' ', absl::SkipEmpty());
    info.local_memory_bytes = std::stoll(words[0]);
    info.features.insert(words.begin() + 1, words.end());
    return info;
  }
  if (auto elsewhere = options_.probe ? options_.probe(info) : std::nullopt) return *elsewhere;

  if (!SelfTest().ok()) return info;
  if (sub_groups) ProbeSubGroups(*this, info);
  if (ptx) ProbePtx(*this, architecture, info);
  // A probe that failed with its machine says nothing of the device.
  if (SelfTest().ok()) {
    SaveBinary(options_.program_cache, key,
               absl::StrCat(info.local_memory_bytes, " ", absl::StrJoin(info.features, " ")));
  }
  return info;
}

}  // namespace hone::opencl
