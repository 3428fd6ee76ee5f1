// Finds out what a device can do beyond OpenCL C 1.2, by trying it.

#include <algorithm>
#include <cstdlib>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "kernels/backends/gpu/recipe.h"
#include "kernels/backends/gpu/runtime/binary_folder.h"
#include "kernels/backends/gpu/runtime/probes.cl.inc"
#include "kernels/backends/opencl/opencl_device.h"
#include "kernels/backends/opencl/probe_wgmma.cl.inc"

namespace hone::opencl {
namespace {

// What one work group can have on each NVIDIA architecture, in KiB.
int64_t LocalMemoryOf(int architecture) {
  if (architecture == 80 || architecture == 87) return 163;
  return architecture >= 90 && architecture < 120 ? 227 : 99;
}

void ProbeSubGroups(OpenClDevice& device, DeviceInfo& info) {
  if (device.Probe(kProbesSource, "PROBE_SUB_GROUPS").ok()) {
    info.features.insert(gpu::kSubGroups);
  } else if (device.Probe(kProbesSource, "PROBE_SUB_GROUPS", 1, gpu::kBuildOptions2).ok()) {
    // As with AMD's compiler, which declares them only for OpenCL C 2.0.
    info.features.insert({gpu::kSubGroups, gpu::kOpenClC2});
  }
}

void ProbePtx(OpenClDevice& device, int architecture, DeviceInfo& info) {
  if (!device.Probe(kProbesSource, "PROBE_PTX").ok()) return;
  info.features.insert(gpu::kPtx);
  if (architecture < 80 || !device.Probe(kProbesSource, "PROBE_MMA").ok()) return;
  info.features.insert(gpu::kMma);
  // The driver sets a little of it aside.
  const int64_t local_bytes = (LocalMemoryOf(architecture) - 1) << 10;
  if (device.Probe(kProbesSource, "PROBE_LOCAL_BYTES", local_bytes).ok()) {
    info.local_memory_bytes = local_bytes;
  }
  if (architecture == 90 && device.Probe(kProbeWgmmaSource, "PROBE_WGMMA").ok()) {
    info.features.insert(gpu::kWgmma);
  }
}

}  // namespace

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
  if (const std::optional<std::string> kept = gpu::LoadBinary(options_.program_cache, key)) {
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
    gpu::SaveBinary(options_.program_cache, key,
                    absl::StrCat(info.local_memory_bytes, " ", absl::StrJoin(info.features, " ")));
  }
  return info;
}

}  // namespace hone::opencl
