// What the CPU back end gives the rest of hone.

#ifndef HONE_KERNELS_CPU_BACKEND_H_
#define HONE_KERNELS_CPU_BACKEND_H_

#include <memory>
#include <vector>

#include "kernels/device.h"
#include "kernels/family.h"

namespace hone::cpu {

std::unique_ptr<Device> OpenDevice();

std::vector<std::unique_ptr<Family>> MakeFamilies();

}  // namespace hone::cpu

#endif  // HONE_KERNELS_CPU_BACKEND_H_
