// Finds GPU drivers that are on this machine and yet give OpenCL no platform.

#ifndef HONE_KERNELS_BACKENDS_OPENCL_RUNTIME_MISSING_DRIVERS_H_
#define HONE_KERNELS_BACKENDS_OPENCL_RUNTIME_MISSING_DRIVERS_H_

#include <string>
#include <vector>

namespace hone::opencl {

// For the user: what is wrong with each, and how to mend it. It loads drivers, so call it only when
// no GPU was found.
std::vector<std::string> ExplainMissingDrivers();

}  // namespace hone::opencl

#endif  // HONE_KERNELS_BACKENDS_OPENCL_RUNTIME_MISSING_DRIVERS_H_
