#include "kernels/backends/opencl/description.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "kernels/backends/cuda/driver.h"

namespace hone::opencl {
namespace {

constexpr cl_uint kAmdVendorId = 0x1002;
constexpr cl_device_info kPciDomainNv = 0x400A, kPciBusNv = 0x4008, kPciSlotNv = 0x4009;

// Nothing if the driver does not know the query.
template <typename T>
std::optional<T> Query(const cl::Device& device, cl_device_info name) {
  T value = {};
  if (clGetDeviceInfo(device(), name, sizeof value, &value, nullptr) != CL_SUCCESS) return {};
  return value;
}

// Empty if it is unknown.
std::string PciAddress(const cl::Device& device) {
  const auto text = [](cl_uint domain, cl_uint bus, cl_uint slot, cl_uint function) {
    return absl::StrFormat("%04x:%02x:%02x.%x", domain, bus, slot, function);
  };
  if (const auto pci = Query<cl_device_pci_bus_info_khr>(device, CL_DEVICE_PCI_BUS_INFO_KHR)) {
    return text(pci->pci_domain, pci->pci_bus, pci->pci_device, pci->pci_function);
  }
  if (const auto bus = Query<cl_uint>(device, kPciBusNv)) {
    const cl_uint slot = Query<cl_uint>(device, kPciSlotNv).value_or(0);
    return text(Query<cl_uint>(device, kPciDomainNv).value_or(0), *bus, slot >> 3, slot & 7);
  }
  // AMD's answer ends in the bus, the slot and the function.
  const auto amd = Query<std::array<cl_uchar, 24>>(device, CL_DEVICE_TOPOLOGY_AMD);
  return amd ? text(0, (*amd)[21], (*amd)[22], (*amd)[23]) : "";
}

// The parts of a divided card share its PCI address, so a UUID is better.
std::string LocationOf(const cl::Device& device) {
  using Uuid = std::array<char, CL_UUID_SIZE_KHR>;
  const Uuid uuid = Query<Uuid>(device, CL_DEVICE_UUID_KHR).value_or(Uuid());
  return uuid == Uuid() ? PciAddress(device) : absl::BytesToHexString({uuid.data(), uuid.size()});
}

// OpenCL has no query for the compute mode, but NVIDIA's driver comes with CUDA's.
bool IsExclusive(const std::string& pci_address) {
  const cuda::Driver& driver = cuda::Driver::Get();
  int card = 0;
  return driver.Init(0).ok() && driver.DeviceAtAddress(&card, pci_address.c_str()).ok() &&
         cuda::IsExclusive(card);
}

std::string Trimmed(const std::string& text) {
  return std::string(absl::StripAsciiWhitespace(text));
}

}  // namespace

absl::StatusOr<DeviceInfo> Describe(const cl::Device& device) {
  const std::string version = device.getInfo<CL_DEVICE_VERSION>();
  if (version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1")) {
    return FailedPrecondition("its driver gives ", Trimmed(version), ", and hone needs OpenCL 1.2");
  }
  const cl::Platform platform(device.getInfo<CL_DEVICE_PLATFORM>());
  DeviceInfo info;
  info.backend = Backend::kOpenCl;
  info.is_gpu = (device.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_CPU) == 0;
  info.vendor = Trimmed(device.getInfo<CL_DEVICE_VENDOR>());
  info.name = Trimmed(device.getInfo<CL_DEVICE_NAME>());
  info.driver = absl::StrCat(Trimmed(platform.getInfo<CL_PLATFORM_NAME>()), " ",
                             Trimmed(device.getInfo<CL_DRIVER_VERSION>()));
  info.compute_units = static_cast<int>(device.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>());
  info.memory_bytes = static_cast<int64_t>(device.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>());
  info.max_buffer_bytes = static_cast<int64_t>(device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>());
  info.last_level_cache_bytes =
      static_cast<int64_t>(device.getInfo<CL_DEVICE_GLOBAL_MEM_CACHE_SIZE>());
  info.max_work_group =
      static_cast<int64_t>(std::min(device.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>(),
                                    device.getInfo<CL_DEVICE_MAX_WORK_ITEM_SIZES>().front()));
  info.local_memory_bytes = static_cast<int64_t>(device.getInfo<CL_DEVICE_LOCAL_MEM_SIZE>());
  if (!info.is_gpu) return info;

  info.location = LocationOf(device);
  if (absl::StrContains(device.getInfo<CL_DEVICE_EXTENSIONS>(), "cl_nv_device_attribute_query")) {
    info.isa = absl::StrCat("sm_", device.getInfo<CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV>(),
                            device.getInfo<CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV>());
    // The driver reports the sum of the L1 caches. No card's L2 passes 1 MiB a compute unit.
    info.last_level_cache_bytes = int64_t{info.compute_units} << 20;
    info.exclusive = IsExclusive(PciAddress(device));
  } else if (device.getInfo<CL_DEVICE_VENDOR_ID>() == kAmdVendorId) {
    // The driver reports one L1 cache. The last level has up to 5 MiB a unit, and 256 MiB in all.
    info.last_level_cache_bytes = std::min<int64_t>(5 * info.compute_units, 256) << 20;
  }
  return info;
}

}  // namespace hone::opencl
