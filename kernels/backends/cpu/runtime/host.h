// What Linux says about the processor and about this process's share of it.

#ifndef HONE_KERNELS_BACKENDS_CPU_RUNTIME_HOST_H_
#define HONE_KERNELS_BACKENDS_CPU_RUNTIME_HOST_H_

#include <filesystem>

#include "kernels/core/device.h"

namespace hone::cpu {

// Reads proc/ and sys/ under `root`. Threads respect the affinity mask and the cgroup's quota, and
// memory its limit. Where the kernel does not list a cache, a common size stands in.
DeviceInfo DescribeHost(const std::filesystem::path& root = "/");

}  // namespace hone::cpu

#endif  // HONE_KERNELS_BACKENDS_CPU_RUNTIME_HOST_H_
