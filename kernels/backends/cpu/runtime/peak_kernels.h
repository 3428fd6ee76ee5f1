// Loops that do nothing but copy or multiply, to find the processor's limits.

#ifndef HONE_KERNELS_BACKENDS_CPU_RUNTIME_PEAK_KERNELS_H_
#define HONE_KERNELS_BACKENDS_CPU_RUNTIME_PEAK_KERNELS_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/backends/cpu/isa.h"

namespace hone::cpu {

struct PeakKernels {
  struct Arithmetic {
    float (*run)(int64_t steps) = nullptr;  // null where the instruction set lacks it
    double flops_per_step = 0;
    bool bf16_only = false;
  };

  // With streaming stores. Addresses and `bytes` are multiples of 4096.
  void (*copy)(const std::byte* from, int64_t bytes, std::byte* to);
  std::array<Arithmetic, 2> arithmetic;
};

PeakKernels PeakKernelsFor(Isa isa);

}  // namespace hone::cpu

#endif  // HONE_KERNELS_BACKENDS_CPU_RUNTIME_PEAK_KERNELS_H_
