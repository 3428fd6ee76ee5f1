// Intel's matrix instructions. Four of their eight registers hold a square of 32 x 32 sums, and two
// each hold 16 rows of A and 16 columns of B, 64 bytes deep. B is in words, as for dot products: a
// row of it has the next four bytes of each of 16 columns.

#ifndef HONE_KERNELS_BACKENDS_CPU_AMX_H_
#define HONE_KERNELS_BACKENDS_CPU_AMX_H_

#include <cstddef>
#include <cstdint>

#include "kernels/core/device.h"

#ifdef __x86_64__
#define HONE_AMX(...) asm volatile(__VA_ARGS__)
#else
#define HONE_AMX(...) __builtin_trap()
#endif

namespace hone::cpu {

inline constexpr char kAmx[] = "amx";  // a word of DeviceInfo::features
inline constexpr int64_t kAmxSide = 32;

// A device that is held to an earlier instruction set does not have it.
inline bool HasAmx(const DeviceInfo& device) {
  return device.features.contains(kAmx) && device.isas.front() == "avx3_bf16";
}

// A thread has the registers while one of these lasts.
class AmxRegisters {
 public:
  AmxRegisters() {
    struct alignas(64) Shapes {
      uint8_t palette[16] = {1};
      uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
      uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
    };
    [[maybe_unused]] static constexpr Shapes kShapes;
    HONE_AMX("ldtilecfg %0" ::"m"(kShapes));
  }
  AmxRegisters(const AmxRegisters&) = delete;
  AmxRegisters& operator=(const AmxRegisters&) = delete;
  ~AmxRegisters() { HONE_AMX("tilerelease" ::); }
};

enum class AmxElements { kBf16, kInt8ByUint8, kInt8ByInt8, kUint8ByInt8 };

struct AmxRun {
  const std::byte* a;
  int64_t a_pitch;
  const std::byte* b;
  int64_t b_pitch, b_apart;  // between its rows, and to its second 16 columns
  int64_t steps;

  // Each step has the L2 cache fetch `fetch_step` more bytes from here, and from `fetch_apart` on.
  uintptr_t fetch = 0;
  int64_t fetch_step = 0, fetch_apart = 0;
};

template <int kRegister>
inline void LoadAmx([[maybe_unused]] const void* from, [[maybe_unused]] int64_t pitch) {
  HONE_AMX("tileloadd (%0,%1), %%tmm%c2" ::"r"(from), "r"(pitch), "i"(kRegister) : "memory");
}

// What it reads does not push other data out of the L1 cache.
template <int kRegister>
inline void StreamAmx([[maybe_unused]] const void* from, [[maybe_unused]] int64_t pitch) {
  HONE_AMX("tileloaddt1 (%0,%1), %%tmm%c2" ::"r"(from), "r"(pitch), "i"(kRegister) : "memory");
}

template <int kRegister>
inline void StoreAmx([[maybe_unused]] void* to, [[maybe_unused]] int64_t pitch) {
  HONE_AMX("tilestored %%tmm%c2, (%0,%1)" ::"r"(to), "r"(pitch), "i"(kRegister) : "memory");
}

template <AmxElements kElements, int kBlock, int kPanel>
inline void MultiplyAmx() {
#define HONE_AMX_MULTIPLY(elements, instruction)                                           \
  if constexpr (kElements == AmxElements::elements)                                        \
  HONE_AMX(instruction " %%tmm%c0, %%tmm%c1, %%tmm%c2" ::"i"(6 + kPanel), "i"(4 + kBlock), \
           "i"(2 * kBlock + kPanel))
  HONE_AMX_MULTIPLY(kBf16, "tdpbf16ps");
  HONE_AMX_MULTIPLY(kInt8ByUint8, "tdpbsud");
  HONE_AMX_MULTIPLY(kInt8ByInt8, "tdpbssd");
  HONE_AMX_MULTIPLY(kUint8ByInt8, "tdpbusd");
#undef HONE_AMX_MULTIPLY
}

inline void ZeroAmxSums() {
  HONE_AMX("tilezero %%tmm0; tilezero %%tmm1; tilezero %%tmm2; tilezero %%tmm3" ::);
}

// These work on one or two blocks of 16 rows, and one or two panels of 16 columns. In memory, sums
// are [row][kAmxSide].
template <int kBlocks, int kPanels>
inline void LoadAmxSums(const float* sums) {
  LoadAmx<0>(sums, 4 * kAmxSide);
  if (kPanels > 1) LoadAmx<1>(sums + 16, 4 * kAmxSide);
  if (kBlocks > 1) LoadAmx<2>(sums + 16 * kAmxSide, 4 * kAmxSide);
  if (kBlocks > 1 && kPanels > 1) LoadAmx<3>(sums + 16 * kAmxSide + 16, 4 * kAmxSide);
}

template <int kBlocks, int kPanels, class Sum>
inline void StoreAmxSums(Sum* sums) {
  StoreAmx<0>(sums, 4 * kAmxSide);
  if (kPanels > 1) StoreAmx<1>(sums + 16, 4 * kAmxSide);
  if (kBlocks > 1) StoreAmx<2>(sums + 16 * kAmxSide, 4 * kAmxSide);
  if (kBlocks > 1 && kPanels > 1) StoreAmx<3>(sums + 16 * kAmxSide + 16, 4 * kAmxSide);
}

// The registers are not renamed, so each is loaded as soon as its last reader has been issued. The
// vector units are free meanwhile, so each step ends with a call of `beside`.
template <AmxElements kElements, int kBlocks, int kPanels, class Work>
[[gnu::always_inline]] inline void AddAmxProducts(AmxRun run, Work beside) {
  for (; run.steps > 0; --run.steps, run.a += 64, run.b += 16 * run.b_pitch) {
    StreamAmx<4>(run.a, run.a_pitch);
    LoadAmx<6>(run.b, run.b_pitch);
    MultiplyAmx<kElements, 0, 0>();
    if (kPanels > 1) LoadAmx<7>(run.b + run.b_apart, run.b_pitch);
    if (kPanels > 1) MultiplyAmx<kElements, 0, 1>();
    if (kBlocks > 1) StreamAmx<5>(run.a + 16 * run.a_pitch, run.a_pitch);
    if (kBlocks > 1) MultiplyAmx<kElements, 1, 0>();
    if (kBlocks > 1 && kPanels > 1) MultiplyAmx<kElements, 1, 1>();
    for (int64_t at = 0; at < run.fetch_step; at += 64) {
      for (int i = 0; i < kPanels; ++i)
        __builtin_prefetch(reinterpret_cast<void*>(run.fetch + i * run.fetch_apart + at), 0, 2);
    }
    run.fetch += run.fetch_step;
    beside();
  }
}

}  // namespace hone::cpu

#endif  // HONE_KERNELS_BACKENDS_CPU_AMX_H_
