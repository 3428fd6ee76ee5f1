#include "kernels/opencl/families.h"

#include "kernels/opencl/backend.h"

namespace hone::opencl {

std::vector<std::unique_ptr<Family>> MakeFamilies() {
  std::vector<std::unique_ptr<Family>> families;
  for (auto make : {
           MakeSerialSoftmax,
           MakeParallelSoftmax,
           MakeStagedSoftmax,
           MakeSplitSoftmax,
           MakeRegistersSoftmax,
           MakeCooperativeSoftmax,
           MakeColumnsSoftmax,
           MakeNativeMatmul,
           MakeReshapedRhsMatmul,
           MakeReshapedMatmul,
           MakeTiledMatmul,
           MakeStreamMatmul,
           MakeMmaMatmul,
           MakeWgmmaMatmul,
       }) {
    families.push_back(make());
  }
  return families;
}

}  // namespace hone::opencl
