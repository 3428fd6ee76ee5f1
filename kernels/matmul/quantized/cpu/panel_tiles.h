// The microkernels that multiply a few rows of A by a strip of one, two or four panels.

#ifndef HONE_KERNELS_MATMUL_QUANTIZED_CPU_PANEL_TILES_H_
#define HONE_KERNELS_MATMUL_QUANTIZED_CPU_PANEL_TILES_H_

#include <algorithm>

#include "kernels/matmul/quantized/cpu/byte_rows.h"
#include "kernels/matmul/quantized/quantized.h"

namespace hone::cpu {

// How products are made. With kFloats, A is f32. The last two read an A of integers as it is
// stored, and codes that are signed. With the rest, A is signed bytes.
enum class Dot { kFloats, kPlain, kVnni, kNeonDot, kNeonI8mm, kAmx, kAmxOfInt8, kAmxOfUint8 };

constexpr bool IsAmx(Dot dot) { return dot >= Dot::kAmx; }
constexpr bool ReadsAInPlace(Dot dot) { return dot > Dot::kAmx; }

// What a panel's rows of 64 bytes hold. Unpacking 4-bit codes gives kSmallBytes; for Dot::kFloats,
// unpacking any gives kFloats, which are code - zero.
enum class Held { kNibbles, kBytes, kSmallBytes, kFloats };

inline constexpr int64_t kStepDepth = 16;
inline constexpr int kMostTileRows = 8;  // AMX's tallest kernel takes any number
inline constexpr int kMostStripPanels = 4;

// Of one panel, for kStepDepth along K.
constexpr int64_t StepBytes(Held held) {
  return (held == Held::kNibbles ? 2 : held == Held::kFloats ? 16 : 4) * kWordRowBytes;
}

// A strip of B, over a range of K whose ends are multiples of kStepDepth.
struct Strip {
  const std::byte* codes = nullptr;  // at `begin`
  int64_t codes_pitch = 0;           // between panels
  int64_t begin = 0, end = 0;

  // From K's start.
  const std::byte* scales = nullptr;
  DType scale_type = DType::kF32;
  const uint8_t* zeros = nullptr;
  const int32_t* totals = nullptr;

  int64_t span = 0, group = 0;  // in which `begin` lies
};

// What is the same for every tile of a plan.
struct TileFormat {
  int64_t depth = 0;  // K, rounded up to a multiple of kStepDepth
  int64_t span = 0, spans = 0;
  int64_t group = 0, groups = 0;
  int zero_offset = 0;
  int zero_of_a = 0;    // among its signed bytes
  int64_t a_pitch = 0;  // in bytes
  int64_t out_pitch = 0;
};

struct PanelTile {
  const std::byte* a = nullptr;    // from K's start
  const SpanOfA* spans = nullptr;  // [span][row]
  int64_t rows = 0;

  // Both are [row][the strip's width]. The sums are whole once K's end is reached. `carried` keeps
  // a span's partial sums from one call to the next.
  float* sums = nullptr;
  float* carried = nullptr;

  float* out = nullptr;  // if not null, it gets the whole sums in their place

  // For each panel, every step fetches some lines from here on, and then moves by `fetch_step`.
  uintptr_t fetch = 0;
  int64_t fetch_step = 0, fetch_pitch = 0;
};

using PanelTileKernel = void (*)(const TileFormat&, const Strip&, const PanelTile&);

struct PanelTileKernels {
  int lanes = 0;
  int size_of_a = 1;   // of an element. 2 is for bytes that ByteRowKernels::widen has had
  int code_shift = 0;  // they take this off each code, so it must come off the zeros too

  // By rows - 1 and log2(vectors). Null where the registers are too few. A tile that is narrower
  // than a panel crosses it.
  PanelTileKernel tiles[kMostTileRows][3] = {};

  PanelTileKernel Find(int64_t rows, int shape) const {
    return tiles[std::min<int64_t>(rows, kMostTileRows) - 1][shape];
  }

  // Writes a panel of `strip`, which holds `bits`, as the tiles want it.
  void (*unpack)(const TileFormat&, const Strip& strip, int bits, int panel,
                 std::byte* to) = nullptr;
};

// `isa` is not SVE, and has the instructions of `dot`.
const PanelTileKernels& PanelTileKernelsFor(Isa isa, Dot dot, Held held);

}  // namespace hone::cpu

#endif  // HONE_KERNELS_MATMUL_QUANTIZED_CPU_PANEL_TILES_H_
