#include "kernels/backends/opencl/runtime/discovery.h"

#include <algorithm>

#include "base/status.h"
#include "kernels/backends/opencl/runtime/missing_drivers.h"
#include "kernels/backends/opencl/runtime/opencl_device.h"

namespace hone::opencl {
namespace {

bool IsGpu(const cl::Device& device) {
  return (device.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_GPU) != 0;
}

// GPUs come first, so that a CPU driver does not change a GPU's id.
std::vector<cl::Device> ListDevices(std::vector<std::string>& notes) {
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  if (platforms.empty()) {
    notes.push_back(
        "no working OpenCL driver is registered (in /etc/OpenCL/vendors or OCL_ICD_VENDORS), so "
        "hone serves on the CPU alone");
  }
  std::vector<cl::Device> all;
  for (const cl::Platform& platform : platforms) {
    std::vector<cl::Device> devices;
    platform.getDevices(CL_DEVICE_TYPE_ALL, &devices);
    if (devices.empty()) {
      notes.push_back(absl::StrCat("the OpenCL driver '", platform.getInfo<CL_PLATFORM_NAME>(),
                                   "' has no device"));
    }
    all.insert(all.end(), devices.begin(), devices.end());
  }
  std::stable_partition(all.begin(), all.end(), IsGpu);
  return all;
}

std::string IdOf(size_t index) { return absl::StrCat("opencl:", index); }

}  // namespace

Discovery DiscoverDevices(const DeviceOptions& options) {
  Discovery found;
  const std::vector<cl::Device> devices = ListDevices(found.notes);
  for (size_t i = 0; i < devices.size(); ++i) {
    if (auto opened = OpenClDevice::Open(devices[i], IdOf(i), options); opened.ok()) {
      found.devices.push_back(*std::move(opened));
    } else {
      found.notes.push_back(absl::StrCat(IdOf(i), " (", devices[i].getInfo<CL_DEVICE_NAME>(),
                                         ") cannot be used: ", opened.status().message()));
    }
  }
  if (std::ranges::none_of(devices, IsGpu)) {
    for (std::string& note : ExplainMissingDrivers()) found.notes.push_back(std::move(note));
  }
  return found;
}

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(absl::string_view id,
                                                   const DeviceOptions& options) {
  std::vector<std::string> notes;
  const std::vector<cl::Device> devices = ListDevices(notes);
  std::string ids = "cpu";
  for (size_t i = 0; i < devices.size(); ++i) {
    if (IdOf(i) == id) return OpenClDevice::Open(devices[i], IdOf(i), options);
    absl::StrAppend(&ids, ", ", IdOf(i));
  }
  return NotFound("there is no device '", id, "'; choose from ", ids);
}

}  // namespace hone::opencl
