// Makes the OpenCL device and the disk describe themselves as other hardware does.

#include <sys/vfs.h>

#include <algorithm>

#include "tests/e2e/operations/preload.h"

extern "C" {

int statfs(const char* path, struct statfs* disk) noexcept {
  const int result = REAL(statfs)(path, disk);
  if (Has("on-nfs")) disk->f_type = 0x6969;
  return result;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void* value,
                       size_t* needed) {
  const auto answer = [&](const auto& given) {
    if (needed != nullptr) *needed = sizeof given;
    if (value != nullptr) std::memcpy(value, &given, std::min(size, sizeof given));
    return CL_SUCCESS;
  };
  const bool amd = Has("poses-as-amd"), nvidia = Has("exclusive-gpu");
  if (name == CL_DEVICE_TYPE && (amd || nvidia || Has("poses-as-gpu")))
    return answer(cl_device_type{CL_DEVICE_TYPE_GPU});
  if (name == CL_DEVICE_VERSION && Has("old-opencl")) return answer("OpenCL 1.1 Mesa");

  if (amd && name == CL_DEVICE_VENDOR_ID) return answer(cl_uint{0x1002});
  if (amd && name == CL_DEVICE_GLOBAL_MEM_CACHE_SIZE) return answer(cl_ulong{16 << 10});
  if (amd && name == CL_DEVICE_EXTENSIONS) return answer("cl_khr_subgroups");
  if (amd && name == CL_DEVICE_PCI_BUS_INFO_KHR) return answer(cl_device_pci_bus_info_khr{0, 0xc3});

  if (nvidia && name == CL_DEVICE_EXTENSIONS) return answer("cl_nv_device_attribute_query");
  if (nvidia && name == CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV) return answer(cl_uint{5});
  if (nvidia && name == CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV) return answer(cl_uint{0});
  if (nvidia && name == CL_DEVICE_UUID_KHR) return answer("aaaaaaaaaaaaaaa");
  return REAL(clGetDeviceInfo)(device, name, size, value, needed);
}

// Kernels that need more registers than the device has for a large work group.
cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                cl_kernel_work_group_info name, size_t size, void* value,
                                size_t* needed) {
  const cl_int code = REAL(clGetKernelWorkGroupInfo)(kernel, device, name, size, value, needed);
  if (name == CL_KERNEL_WORK_GROUP_SIZE && value != nullptr && Strikes("too-large", kernel))
    *static_cast<size_t*>(value) = 1;
  return code;
}

// As much of CUDA's driver as tells the compute mode.
// NOLINTBEGIN(readability-identifier-naming)
int cuInit(int /*flags*/) { return 0; }
int cuDeviceGetByPCIBusId(int* /*card*/, const char* /*address*/) { return 0; }
int cuDeviceGetAttribute(int* mode, int /*attribute*/, int /*card*/) {
  *mode = Has("exclusive-gpu") ? 3 : 0;
  return 0;
}
// NOLINTEND(readability-identifier-naming)

}  // extern "C"
