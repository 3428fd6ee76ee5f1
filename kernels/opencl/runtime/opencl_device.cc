#include "kernels/opencl/runtime/opencl_device.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "kernels/opencl/runtime/limits.h"
#include "kernels/opencl/runtime/opencl_buffer.h"
#include "kernels/opencl/runtime/probes.h"
#include "status/macros.h"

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
  cl_int error;
  const cl::Context context(device, nullptr, nullptr, nullptr, &error);
  HONE_RETURN_IF_ERROR(StatusOf(error, "creating a context"));
  cl::CommandQueue queue(context, device, CL_QUEUE_PROFILING_ENABLE, &error);
  HONE_RETURN_IF_ERROR(StatusOf(error, "creating a queue"));

  std::unique_ptr<OpenClDevice> opened(
      new OpenClDevice(device, context, std::move(queue), options));
  opened->info_.id = std::move(id);
  ProbeFeatures(*opened, device.getInfo<CL_DEVICE_EXTENSIONS>(), opened->info_);
  return opened;
}

OpenClDevice::OpenClDevice(const cl::Device& device, const cl::Context& context,
                           cl::CommandQueue queue, const DeviceOptions& options)
    : info_(Describe(device)),
      context_(context),
      queue_(std::move(queue)),
      programs_(context, device, IsPocl(info_) ? "" : options.program_cache) {}

absl::StatusOr<std::unique_ptr<Buffer>> OpenClDevice::Allocate(int64_t bytes) {
  if (bytes > info_.max_buffer_bytes) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "a buffer of ", bytes, " bytes passes ", info_.id, "'s limit of ", info_.max_buffer_bytes));
  }
  cl::Buffer memory;
  if (bytes > 0) {
    cl_int error;
    memory = cl::Buffer(context_, CL_MEM_READ_WRITE, bytes, nullptr, &error);
    HONE_RETURN_IF_ERROR(StatusOf(error, absl::StrCat("allocating ", bytes, " bytes")));
  }
  return std::make_unique<OpenClBuffer>(*this, std::move(memory), bytes);
}

absl::StatusOr<DeviceLimits> OpenClDevice::MeasureLimits(DType dtype) {
  return opencl::MeasureLimits(*this, dtype);
}

absl::StatusOr<const Buffer*> OpenClDevice::Scratch(Memory memory, int64_t bytes) {
  std::unique_ptr<Buffer>& kept = scratch_[memory];
  if (kept == nullptr || kept->size() < bytes) {
    kept.reset();
    HONE_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> larger, Allocate(bytes));
    if (memory == Memory::kZeroed) HONE_RETURN_IF_ERROR(larger->Fill(0, bytes, std::byte{0}));
    kept = std::move(larger);
  }
  return kept.get();
}

}  // namespace hone::opencl
