// A tile sums each span in registers, and then adds it, scaled, to float sums in the cache. Bytes
// are multiplied as they are, so a span's sums start from what the zeros take away.

#include "kernels/matmul/quantized/cpu/panel_tiles.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/matmul/quantized/cpu/panel_tiles.cc"
#include "hwy/foreach_target.h"
#include "kernels/matmul/quantized/cpu/amx_tile-inl.h"
#include "kernels/matmul/quantized/cpu/panel_tables-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {
#if !HWY_HAVE_SCALABLE
namespace {

template <Dot kDot, Held kHeld, int kRows, int kVectors>
class Tile {
 public:
  static void Run(const TileFormat& format, const Strip& strip, const PanelTile& tile) {
    for (int64_t column = 0; column < kWidth; column += kVectors * kMaxLanes)
      Tile{format, strip, tile, column}.Spans();
  }

  // Copies, which no store can change.
  const TileFormat f;
  const Strip strip;
  const PanelTile tile;
  const int64_t column;

 private:
  static constexpr int kPanels = kPanelsOf<kVectors>;
  static constexpr int64_t kWidth = kPanels * kPanelWidth;
  static constexpr int kFetchedLines = kHeld == Held::kBytes && kRows <= 4 ? 4
                                       : kHeld <= Held::kBytes             ? 2
                                                                           : 1;
  static constexpr bool kFloats = kDot == Dot::kFloats;
  using Sum = std::conditional_t<kFloats, V, Words>;
  using Sums = Sum[kRows][kVectors];

  static constexpr int64_t Place(int i, int j) { return i * kWidth + j * kMaxLanes; }

  HWY_INLINE void Spans() const {
    Step<kHeld> step = {tile.a + strip.begin * kSizeOfA<kDot, kHeld>, f.a_pitch,
                        strip.codes + 4 * column, strip.codes_pitch};
    uintptr_t fetch = tile.fetch;
    int64_t span = strip.span, span_begin = span * f.span;
    int64_t entry = strip.group * kPanelWidth + column, group_end = (strip.group + 1) * f.group;
    for (int64_t l = strip.begin; l < strip.end; ++span, span_begin += f.span) {
      const int64_t span_end = std::min(f.depth, span_begin + f.span);
      Sums sums;
      V zeros[kVectors];
      HONE_EACH(j, kFloats ? kVectors : 0) zeros[j] = RoundedZeros(Zeros(entry, j));
      l == span_begin ? Start(span, entry, sums) : Resume(sums);

      if constexpr (kDot == Dot::kNeonI8mm) Bytewise<kDot>::Interleave(sums, false);
      const int64_t stop = std::min(strip.end, span_end);
      do {
        HONE_EACH(p, kPanels) HONE_EACH(line, kFetchedLines) {
          FetchToL2(fetch + p * tile.fetch_pitch + 64 * line);
        }
        if constexpr (kFloats) {
          AddFloats(step, zeros, sums);
        } else {
          Bytewise<kDot>::Add(step, sums);
        }
        step.a += kStepDepth * kSizeOfA<kDot, kHeld>;
        step.codes += StepBytes(kHeld);
        fetch += tile.fetch_step;
        step.Forget();
        // Otherwise g++ works both out afresh after the loop.
        asm("" : "+r"(fetch), "+r"(l));
      } while ((l += kStepDepth) < stop);
      if constexpr (kDot == Dot::kNeonI8mm) Bytewise<kDot>::Interleave(sums, true);

      l == span_end ? Settle(span, entry, sums) : Suspend(sums);
      if (l == group_end) {
        entry += kPanelWidth;
        group_end += f.group;
      }
    }
  }

  HWY_INLINE Words Zeros(int64_t entry, int j) const {
    return ZerosAt(f, strip, entry + OffsetOf(j, f.groups * kPanelWidth, 1));
  }

  HWY_INLINE const SpanOfA& OfA(int i, int64_t span) const { return tile.spans[span * kRows + i]; }

  HWY_INLINE void Start(int64_t span, int64_t entry, Sums& sums) const {
    if constexpr (kFloats) {
      HONE_EACH(i, kRows) HONE_EACH(j, kVectors) sums[i][j] = hn::Zero(D());
    } else {
      if (strip.zeros) {
        HONE_EACH(j, kVectors) {
          const Words zeros = Zeros(entry, j);
          HONE_EACH(i, kRows) sums[i][j] = zeros * SplatWord(OfA(i, span).negated_sum);
        }
      } else {
        HONE_EACH(i, kRows) HONE_EACH(j, kVectors) sums[i][j] = SplatWord(OfA(i, span).start);
      }
      if (!strip.totals) return;
      const int32_t* totals = strip.totals + span * kPanelWidth + column;
      HONE_EACH(j, kVectors) {
        const Words taken =
            LoadAs<Words>(totals + OffsetOf(j, f.spans * kPanelWidth, 1)) * SplatWord(f.zero_of_a);
        HONE_EACH(i, kRows) sums[i][j] -= taken;
      }
    }
  }

  HWY_INLINE void Resume(Sums& sums) const {
    const float* from = tile.carried + column;
    HONE_EACH(i, kRows) HONE_EACH(j, kVectors) sums[i][j] = LoadAs<Sum>(from + Place(i, j));
  }

  HWY_INLINE void Suspend(const Sums& sums) const {
    float* to = tile.carried + column;
    HONE_EACH(i, kRows) HONE_EACH(j, kVectors) StoreAt(to + Place(i, j), sums[i][j]);
  }

  HWY_INLINE void Settle(int64_t span, int64_t entry, const Sums& sums) const {
    alignas(
        64) static constexpr float kNothing[kMostTileRows * kMostStripPanels * kPanelWidth] = {};
    V scales[kVectors];
    ScalesAt(f, strip, entry, scales);
    const float* const from = span == 0 ? kNothing : tile.sums + column;
    const bool is_result = tile.out && span + 1 == f.spans;
    float* to = (is_result ? tile.out : tile.sums) + column;
    const SpanOfA* const of_a = &OfA(0, span);
    HONE_EACH(i, kRows) {
      const V scale = Splat(kFloats ? 1 : of_a[i].scale);
      HONE_EACH(j, kVectors) {
        V sum;
        if constexpr (kFloats) {
          sum = sums[i][j];
        } else {
          sum = hn::Mul(RealOf(sums[i][j]), scale);
        }
        hn::StoreU(hn::MulAdd(sum, scales[j], hn::LoadU(D(), from + Place(i, j))), D(),
                   to + Place(0, j));
      }
      to += is_result ? f.out_pitch : kWidth;
    }
  }
};

template <Held kFrom, Held kTo>
void UnpackAs(const TileFormat& f, const Strip& strip, int panel, std::byte* to) {
  Step<kFrom> step = {.codes = strip.codes + panel * strip.codes_pitch};
  int64_t group = strip.group;
  for (int64_t l = strip.begin; l < strip.end; l += kStepDepth) {
    group += l == (group + 1) * f.group;
    HONE_EACH(j, kPanelWidth / kMaxLanes) {
      auto* const out = reinterpret_cast<float*>(to) + j * kMaxLanes;
      if constexpr (kTo == Held::kFloats) {
        const int64_t entry = (panel * f.groups + group) * kPanelWidth + j * kMaxLanes;
        const V zeros = RoundedZeros(ZerosAt(f, strip, entry));
        HONE_EACH(i, kStepDepth) hn::StoreU(step.Real(j, i, zeros), D(), out + i * kPanelWidth);
      } else {
        HONE_EACH(q, 4) StoreAt(out + q * kPanelWidth, step.Quad(j, q));
      }
    }
    step.codes += StepBytes(kFrom);
    to += StepBytes(kTo);
  }
}

template <Held kTo>
void Unpack(const TileFormat& f, const Strip& strip, int bits, int panel, std::byte* to) {
  (bits == 4 ? UnpackAs<Held::kNibbles, kTo> : UnpackAs<Held::kBytes, kTo>)(f, strip, panel, to);
}

template <Dot kDot, Held kHeld, int kRows, int kVectors>
constexpr PanelTileKernel TileIfItFits() {
  // Targets that no recent processor needs get few tiles, and so do floats that are not unpacked.
  constexpr bool kFew = kMaxLanes < 8 && !HWY_ARCH_ARM_A64;
  constexpr int kMostRows = kFew ? 2 : kDot == Dot::kFloats && kHeld != Held::kFloats ? 4 : 8;
  if constexpr (kRows <= kMostRows && kRows * kVectors <= kRegisters * 3 / 4 &&
                (kMaxLanes >= 8 || kVectors > 1)) {
    return &Tile<kDot, kHeld, kRows, kVectors>::Run;
  } else {
    return nullptr;
  }
}

template <Dot kDot, Held kHeld, int... kRows>
constexpr PanelTileKernels Collect(std::integer_sequence<int, kRows...>) {
  return {kMaxLanes,
          kSizeOfA<kDot, kHeld>,
          kDot == Dot::kNeonDot && kHeld == Held::kBytes ? 128 : 0,
          {{TileIfItFits<kDot, kHeld, kRows + 1, 1>(), TileIfItFits<kDot, kHeld, kRows + 1, 2>(),
            TileIfItFits<kDot, kHeld, kRows + 1, 4>()}...},
          &Unpack < kDot == Dot::kFloats ? Held::kFloats : Held::kSmallBytes > };
}

template <Dot kDot, Held kHeld>
constexpr PanelTileKernels kKernels =
    Collect<kDot, kHeld>(std::make_integer_sequence<int, kMostTileRows>());

template <Dot kDot, Held kUnpacked>
const PanelTileKernels& KernelsOf(Held held) {
  if (held == Held::kNibbles) return kKernels<kDot, Held::kNibbles>;
  return held == Held::kBytes ? kKernels<kDot, Held::kBytes> : kKernels<kDot, kUnpacked>;
}

#if HWY_TARGET == HWY_AVX3
template <AmxElements kElements>
constexpr PanelTileKernels kAmxKernels = [] {
  PanelTileKernels kernels = {.lanes = kMaxLanes,
                              .code_shift = kElements == AmxElements::kInt8ByUint8 ? 0 : 128,
                              .unpack = &Unpack<Held::kSmallBytes>};
  for (auto& of_rows : kernels.tiles) {
    of_rows[0] = &AmxTile<kElements, 1>;
    of_rows[1] = &AmxTile<kElements, 2>;
  }
  return kernels;
}();
#endif

}  // namespace
#endif

const PanelTileKernels& MakePanelTileKernels(Dot dot, Held held) {
#if HWY_HAVE_SCALABLE
  std::abort();
#else
#if HWY_TARGET == HWY_AVX3
  if (dot == Dot::kAmx) return kAmxKernels<AmxElements::kInt8ByUint8>;
  if (dot == Dot::kAmxOfInt8) return kAmxKernels<AmxElements::kInt8ByInt8>;
  if (dot == Dot::kAmxOfUint8) return kAmxKernels<AmxElements::kUint8ByInt8>;
#endif
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  if (dot == Dot::kVnni) return KernelsOf<Dot::kVnni, Held::kBytes>(held);
#elif HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64
  if (dot == Dot::kNeonDot) return KernelsOf<Dot::kNeonDot, Held::kSmallBytes>(held);
  if (dot == Dot::kNeonI8mm) return KernelsOf<Dot::kNeonI8mm, Held::kBytes>(held);
#endif
  if (dot == Dot::kFloats) return KernelsOf<Dot::kFloats, Held::kFloats>(held);
  return KernelsOf<Dot::kPlain, Held::kSmallBytes>(held);
#endif
}

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hone::cpu {

const PanelTileKernels& PanelTileKernelsFor(Isa isa, Dot dot, Held held) {
  return HONE_CPU_FOR_ISA(isa, MakePanelTileKernels)(dot, held);
}

}  // namespace hone::cpu
#endif
