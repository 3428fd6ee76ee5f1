// The OpenCL families. Each is described at the top of its own files.

#ifndef HONE_KERNELS_OPENCL_FAMILIES_H_
#define HONE_KERNELS_OPENCL_FAMILIES_H_

#include <memory>

#include "kernels/family.h"

namespace hone::opencl {

std::unique_ptr<Family> MakeSerialSoftmax();
std::unique_ptr<Family> MakeParallelSoftmax();
std::unique_ptr<Family> MakeStagedSoftmax();
std::unique_ptr<Family> MakeSplitSoftmax();
std::unique_ptr<Family> MakeRegistersSoftmax();
std::unique_ptr<Family> MakeCooperativeSoftmax();
std::unique_ptr<Family> MakeColumnsSoftmax();

std::unique_ptr<Family> MakeNativeMatmul();
std::unique_ptr<Family> MakeReshapedRhsMatmul();
std::unique_ptr<Family> MakeReshapedMatmul();
std::unique_ptr<Family> MakeTiledMatmul();
std::unique_ptr<Family> MakeStreamMatmul();
std::unique_ptr<Family> MakeMmaMatmul();
std::unique_ptr<Family> MakeWgmmaMatmul();

}  // namespace hone::opencl

#endif  // HONE_KERNELS_OPENCL_FAMILIES_H_
