// The device that tests run on, and problems for each family.

#ifndef HONE_TESTS_KERNELS_GPU_TEST_DEVICE_H_
#define HONE_TESTS_KERNELS_GPU_TEST_DEVICE_H_

#include <cstdlib>
#include <map>
#include <string>

#include "kernels/backends/gpu/recipe.h"
#include "kernels/discovery.h"

namespace hone::gpu {

// $HONE_TEST_DEVICE, such as cuda:0, or else OpenCL's first, which is a GPU if there is one.
inline Device& TestDevice() {
  static const char* const named = std::getenv("HONE_TEST_DEVICE");
  static Device& device = *hone::OpenDevice(named ? named : "opencl:0", {}).value().release();
  return device;
}

inline DeviceInfo Hopper() {
  return {.id = "cuda:0",
          .backend = Backend::kCuda,
          .is_gpu = true,
          .compute_units = 132,
          .max_work_group = 1024,
          .local_memory_bytes = 226 << 10,
          .features = {kPtx, kMma, kWgmma}};
}

// A small problem on which each family uses all its parameters.
inline const std::map<std::string, std::string>& HomeProblems() {
  static const std::map<std::string, std::string> problems = {
      {"serial", "softmax --shape 13x301 --dtype qasymm8"},
      {"parallel", "softmax --shape 13x1301 --dtype qasymm8_signed"},
      {"staged", "softmax --shape 13x301"},
      {"split", "softmax --shape 11x4099"},
      {"registers", "softmax --shape 13x301"},
      {"cooperative", "softmax --shape 11x20011"},
      {"columns", "softmax --shape 3x70x24 --axis 1"},
      {"online", "attention --shape 2x4x35x150x24 --kv-heads 2 --causal"},
      {"flash", "attention --shape 2x4x75x600x72 --kv-heads 2 --dtype f16 --causal"},
      {"flash_decode",
       "attention --shape 2x6x2x2100x64 --kv-heads 2 --dtype bf16 --key-lengths-shape 2"},
      {"flash_tma", "attention --shape 2x2x300x450x64 --dtype bf16 --causal --key-lengths-shape 2"},
      {"native", "matmul --shape 37x44x29"},
      {"reshaped_rhs", "matmul --shape 37x44x29 --constant-b"},
      {"reshaped", "matmul --shape 37x44x29"},
      {"tiled", "matmul --shape 137x76x100"},
      {"stream", "matmul --shape 3x76x1100"},
      {"stream_mma", "matmul --shape 11x77x4104 --dtype f16 --transpose-b"},
      {"qtiled", "matmul --shape 19x70x200 --b-bits 4 --b-group 32 --b-zeros-shape 70"},
      {"qmma", "matmul --shape 139x270x2000 --dtype bf16 --b-bits 4 --b-group 32"},
      {"qstream_mma", "matmul --shape 11x77x4112 --dtype f16 --b-bits 4 --b-group 64"},
      {"qwgmma", "matmul --shape 139x530x2000 --dtype bf16 --b-bits 4 --b-group 32"},
      {"tma", "matmul --shape 1100x1032x520 --dtype f16"},
      {"mma", "matmul --shape 300x263x1000 --dtype f16"},
      {"wgmma", "matmul --shape 300x264x999 --dtype f16"},
  };
  return problems;
}

}  // namespace hone::gpu

#endif  // HONE_TESTS_KERNELS_GPU_TEST_DEVICE_H_
