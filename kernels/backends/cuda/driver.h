// The CUDA driver's functions. They are looked up at run time, so hone builds and runs without
// CUDA.

#ifndef HONE_KERNELS_BACKENDS_CUDA_DRIVER_H_
#define HONE_KERNELS_BACKENDS_CUDA_DRIVER_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"

namespace hone::cuda {

// A context, stream, event, module or function. Addresses on the device are void* too.
using Handle = void*;

// CUlaunchAttribute, and CUlaunchConfig.
struct LaunchAttribute {
  int id;
  alignas(8) int value[16];
};
struct LaunchConfig {
  unsigned grid[3], block[3];
  unsigned shared_bytes;
  Handle stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

// Lets a kernel start before the one before it has ended.
inline constexpr LaunchAttribute kMayOverlap = {6, {1}};

struct Driver {
  // A failure is RESOURCE_EXHAUSTED for want of memory, and otherwise INTERNAL.
  template <typename... Arguments>
  struct Function {
    absl::Status operator()(Arguments... arguments) const {
      return StatusOf(address ? address(arguments...) : kMissing, name);
    }

    const char* name;
    int (*address)(Arguments...) = reinterpret_cast<int (*)(Arguments...)>(Find(name));
  };

  static constexpr int kMissing = -1;
  static const Driver& Get();
  static void* Find(const char* name);
  static absl::Status StatusOf(int code, const char* name);

  Function<unsigned> Init{"cuInit"};
  Function<int*> Version{"cuDriverGetVersion"};
  Function<int*> DeviceCount{"cuDeviceGetCount"};
  Function<int*, const char*> DeviceAtAddress{"cuDeviceGetByPCIBusId"};
  Function<char*, int, int> DeviceName{"cuDeviceGetName"};
  Function<char*, int> DeviceUuid{"cuDeviceGetUuid_v2"};
  Function<size_t*, int> DeviceMemory{"cuDeviceTotalMem_v2"};
  Function<int*, int, int> DeviceAttribute{"cuDeviceGetAttribute"};

  Function<Handle*, int> RetainContext{"cuDevicePrimaryCtxRetain"};
  Function<int> ReleaseContext{"cuDevicePrimaryCtxRelease_v2"};
  Function<Handle> PushContext{"cuCtxPushCurrent_v2"};
  Function<Handle*> PopContext{"cuCtxPopCurrent_v2"};

  Function<Handle*, unsigned> CreateStream{"cuStreamCreate"};
  Function<Handle> DestroyStream{"cuStreamDestroy_v2"};
  Function<Handle> Synchronize{"cuStreamSynchronize"};
  Function<Handle, uint64_t*> StreamId{"cuStreamGetId"};
  Function<Handle, int*, uint64_t*, void*, void*, void*> CaptureInfo{"cuStreamGetCaptureInfo_v2"};
  Function<Handle*, unsigned> CreateEvent{"cuEventCreate"};
  Function<Handle> DestroyEvent{"cuEventDestroy_v2"};
  Function<Handle, Handle> RecordEvent{"cuEventRecord"};
  Function<float*, Handle, Handle> MillisecondsBetween{"cuEventElapsedTime"};

  Function<void**, size_t> Allocate{"cuMemAlloc_v2"};
  Function<void*> Free{"cuMemFree_v2"};
  Function<void**, size_t, Handle> AllocateOnStream{"cuMemAllocAsync"};
  Function<void*, Handle> FreeOnStream{"cuMemFreeAsync"};
  Function<void*, const void*, size_t, Handle> Copy{"cuMemcpyAsync"};
  Function<void*, unsigned char, size_t, Handle> Fill{"cuMemsetD8Async"};

  Function<Handle*, const void*> LoadModule{"cuModuleLoadData"};
  Function<Handle> UnloadModule{"cuModuleUnload"};
  Function<Handle*, Handle, const char*> FindKernel{"cuModuleGetFunction"};
  Function<void**, size_t*, Handle, const char*> FindSymbol{"cuModuleGetGlobal_v2"};
  Function<Handle*, Handle> ModuleOf{"cuFuncGetModule"};
  Function<Handle, size_t, size_t*, size_t*> ParameterOf{"cuFuncGetParamInfo"};  // from CUDA 12.4
  Function<Handle, int, int> SetKernelAttribute{"cuFuncSetAttribute"};
  Function<const LaunchConfig*, Handle, const void**, void**> Launch{"cuLaunchKernelEx"};
  Function<void*, int, unsigned, void*, const int64_t*, const int64_t*, const unsigned*,
           const unsigned*, int, int, int, int>
      EncodeTensorMap{"cuTensorMapEncodeTiled"};
};

// Values of CUdevice_attribute.
enum Attribute {
  kMostThreads = 1,
  kMultiprocessors = 16,
  kComputeMode = 20,
  kL2Bytes = 38,
  kMajor = 75,
  kMinor = 76,
  kMostSharedBytes = 97,
};

// 0 if the driver does not say.
int AttributeOf(int card, Attribute attribute);

// Whether one process at a time can open it.
inline bool IsExclusive(int card) { return AttributeOf(card, kComputeMode) == 3; }

}  // namespace hone::cuda

#endif  // HONE_KERNELS_BACKENDS_CUDA_DRIVER_H_
