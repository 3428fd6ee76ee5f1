#include "kernels/backends/opencl/discovery.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "kernels/backends/opencl/description.h"
#include "kernels/backends/opencl/opencl_device.h"
#include "kernels/backends/opencl/pocl.h"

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
      const std::string name = platform.getInfo<CL_PLATFORM_NAME>();
      const absl::Status cause = IsPocl(name) ? CheckPoclFolder() : absl::OkStatus();
      notes.push_back(absl::StrCat("the OpenCL driver '", name, "' has no device",
                                   cause.ok() ? "" : ": ", cause.message()));
    }
    all.insert(all.end(), devices.begin(), devices.end());
  }
  std::stable_partition(all.begin(), all.end(), IsGpu);
  return all;
}

std::string IdOf(size_t index) { return absl::StrCat("opencl:", index); }

absl::StatusOr<std::unique_ptr<Device>> MakeDevice(const cl::Device& device, size_t index,
                                                   const DeviceOptions& options,
                                                   const DeviceInfo& host) {
  HONE_ASSIGN_OR_RETURN(DeviceInfo info, Describe(device));
  info.id = IdOf(index);
  if (!info.is_gpu) info.generation = host.generation;
  return std::make_unique<OpenClDevice>(device, std::move(info), options);
}

struct GpuDriver {
  const char* vendor;
  const char* library;
  const char* stem;  // of every name that the library goes by
  const char* icd_file;
  const char* device_files;
};

constexpr GpuDriver kGpuDrivers[] = {
    {"NVIDIA", "libnvidia-opencl.so.1", "libnvidia-opencl", "nvidia.icd", "/dev/nvidia*"},
    {"AMD", "libamdocl64.so", "libamdocl64", "amdocl64.icd", "/dev/kfd"}};

// Drivers do not expect to be unloaded, so it stays.
bool Loads(const char* library) { return dlopen(library, RTLD_LAZY | RTLD_LOCAL) != nullptr; }

// For the user: what is wrong with each GPU driver that is on this machine and yet gives OpenCL no
// platform, and how to mend it. It loads drivers, so call it only when no GPU was found.
void ExplainMissingDrivers(std::vector<std::string>& notes) {
  std::string registry(absl::NullSafeStringView(std::getenv("OCL_ICD_VENDORS")));
  if (registry.empty()) registry = "/etc/OpenCL/vendors";

  std::vector<std::string> registered;
  std::error_code error;
  for (std::filesystem::directory_iterator file(registry, error); !error && file != end(file);
       file.increment(error)) {
    if (file->path().extension() != ".icd") continue;
    std::string& library = registered.emplace_back();
    std::getline(std::ifstream(file->path()), library);
    if (Loads(library.c_str())) continue;
    notes.push_back(
        absl::StrCat(file->path().string(),
                     " registers a driver that cannot be loaded: ", absl::CEscape(dlerror())));
  }

  for (const GpuDriver& driver : kGpuDrivers) {
    if (!Loads(driver.library)) continue;
    const bool is_registered = std::ranges::any_of(
        registered, [&](const std::string& name) { return absl::StrContains(name, driver.stem); });
    notes.push_back(
        is_registered
            ? absl::StrCat(
                  driver.vendor, "'s OpenCL driver is registered but finds no GPU: see that ",
                  "its kernel module is loaded, and that this user may open ", driver.device_files)
            : absl::StrCat(driver.vendor, "'s OpenCL driver is installed but not registered in ",
                           registry, ": put the line ", driver.library, " in a file ",
                           driver.icd_file,
                           " there, or in a folder of your own that OCL_ICD_VENDORS names"));
  }
}

}  // namespace

Discovery DiscoverDevices(const DeviceOptions& options, const DeviceInfo& host) {
  Discovery found;
  const std::vector<cl::Device> devices = ListDevices(found.notes);
  for (size_t i = 0; i < devices.size(); ++i) {
    if (auto opened = MakeDevice(devices[i], i, options, host); opened.ok()) {
      found.devices.push_back(*std::move(opened));
    } else {
      found.notes.push_back(absl::StrCat(IdOf(i), " (", devices[i].getInfo<CL_DEVICE_NAME>(),
                                         ") cannot be used: ", opened.status().message()));
    }
  }
  if (std::ranges::none_of(devices, IsGpu)) ExplainMissingDrivers(found.notes);
  return found;
}

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(absl::string_view id,
                                                   const DeviceOptions& options,
                                                   const DeviceInfo& host) {
  std::vector<std::string> notes;
  const std::vector<cl::Device> devices = ListDevices(notes);
  std::string ids = "cpu";
  for (size_t i = 0; i < devices.size(); ++i) {
    if (IdOf(i) == id) return MakeDevice(devices[i], i, options, host);
    absl::StrAppend(&ids, ", ", IdOf(i));
  }
  return NotFound("there is no device '", id, "'; choose from ", ids);
}

}  // namespace hone::opencl
