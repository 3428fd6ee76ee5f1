#include "kernels/backends/opencl/runtime/opencl_device.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/status.h"

namespace hone::opencl {
namespace {

DeviceInfo Describe(const cl::Device& device) {
  const auto trimmed = [](const std::string& text) {
    return std::string(absl::StripAsciiWhitespace(text));
  };
  const cl::Platform platform(device.getInfo<CL_DEVICE_PLATFORM>());
  DeviceInfo info;
  info.backend = Backend::kOpenCl;
  info.is_gpu = (device.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_CPU) == 0;
  info.vendor = trimmed(device.getInfo<CL_DEVICE_VENDOR>());
  info.name = trimmed(device.getInfo<CL_DEVICE_NAME>());
  info.driver = absl::StrCat(trimmed(platform.getInfo<CL_PLATFORM_NAME>()), " ",
                             trimmed(device.getInfo<CL_DRIVER_VERSION>()));
  info.compute_units = static_cast<int>(device.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>());
  info.memory_bytes = static_cast<int64_t>(device.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>());
  info.max_buffer_bytes = static_cast<int64_t>(device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>());
  info.last_level_cache_bytes =
      static_cast<int64_t>(device.getInfo<CL_DEVICE_GLOBAL_MEM_CACHE_SIZE>());
  info.max_work_group =
      static_cast<int64_t>(std::min(device.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>(),
                                    device.getInfo<CL_DEVICE_MAX_WORK_ITEM_SIZES>().front()));
  info.local_memory_bytes = static_cast<int64_t>(device.getInfo<CL_DEVICE_LOCAL_MEM_SIZE>());

  if (absl::StrContains(device.getInfo<CL_DEVICE_EXTENSIONS>(), "cl_nv_device_attribute_query")) {
    info.isa = absl::StrCat("sm_", device.getInfo<CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV>(),
                            device.getInfo<CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV>());
    // The driver reports the sum of the L1 caches. No card's L2 passes 1 MiB a compute unit.
    info.last_level_cache_bytes = int64_t{info.compute_units} << 20;
  }
  return info;
}

// PoCL keeps built programs on disk itself, and compiles each kernel a second time to give a
// binary.
bool IsPocl(const DeviceInfo& info) {
  return info.driver.starts_with("Portable Computing Language");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenClDevice::Open(const cl::Device& device, std::string id,
                                                           const DeviceOptions& options) {
  std::unique_ptr<OpenClDevice> opened(new OpenClDevice(device, options));
  opened->info_.id = std::move(id);
  HONE_ASSIGN_OR_RETURN(opened->context_, Context::Create(device, opened->program_cache_));
  opened->ProbeFeatures(device.getInfo<CL_DEVICE_EXTENSIONS>());
  return opened;
}

OpenClDevice::OpenClDevice(const cl::Device& device, const DeviceOptions& options)
    : device_(device),
      info_(Describe(device)),
      program_cache_(IsPocl(info_) ? "" : options.program_cache) {}

absl::StatusOr<std::shared_ptr<Context>> OpenClDevice::CurrentContext() {
  const std::lock_guard lock(mutex_);
  if (context_ && !context_->lost()) return context_;
  context_ = nullptr;
  const absl::StatusOr<std::shared_ptr<Context>> made = Context::Create(device_, program_cache_);
  if (made.ok()) return context_ = *made;
  refused_at_ = std::chrono::steady_clock::now();
  return Aborted(info_.id, " has failed, and its driver gives no new context (",
                 made.status().message(),
                 "); use another device, and restart the daemon if this goes on");
}

bool OpenClDevice::IsDown() {
  {
    const std::lock_guard lock(mutex_);
    if (context_) return false;
    if (std::chrono::steady_clock::now() - refused_at_ < std::chrono::seconds(1)) return true;
  }
  return !CurrentContext().ok();
}

absl::Status OpenClDevice::Use(absl::FunctionRef<absl::Status(Context&)> work) {
  HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Context> context, CurrentContext());
  absl::Status status = work(*context);
  if (absl::IsDataLoss(status)) return status;
  // Work that went well may have read what another thread's fault had spoilt.
  if (status.ok() ? !context->lost() : context->Survived()) return status;

  const std::lock_guard lock(mutex_);
  if (context_ == context) context_ = nullptr;
  return Aborted(status.message(), status.ok() ? "" : "; ", info_.id,
                 " has lost its context and the tensors on it");
}

absl::Status OpenClDevice::CheckBufferSize(int64_t bytes) const {
  if (bytes <= info_.max_buffer_bytes) return absl::OkStatus();
  return ResourceExhausted("a buffer of ", bytes, " bytes passes ", info_.id, "'s limit of ",
                           info_.max_buffer_bytes);
}

}  // namespace hone::opencl
