// A tile of any height by one or two panels on AMX, whose B is laid out as a panel is. AMX adds the
// products of a span for 32 rows, while vectors settle those of the 32 before, as in
// panel_tiles.cc.

#if defined(HONE_KERNELS_MATMUL_QUANTIZED_CPU_AMX_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef HONE_KERNELS_MATMUL_QUANTIZED_CPU_AMX_TILE_INL_H_
#undef HONE_KERNELS_MATMUL_QUANTIZED_CPU_AMX_TILE_INL_H_
#else
#define HONE_KERNELS_MATMUL_QUANTIZED_CPU_AMX_TILE_INL_H_
#endif

#include "kernels/backends/cpu/amx.h"
#include "kernels/matmul/quantized/cpu/panel_tables-inl.h"

#if HWY_TARGET == HWY_AVX3
HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {

// Writes a square of the products of `run`, which is `depth` deep. It reads whole blocks of 16 rows
// of A, and up to 48 bytes past their end.
template <AmxElements kElements, int kBlocks, int kPanels, class Work>
HWY_INLINE void AmxSquare(const AmxRun& run, int64_t depth, int32_t* products, Work beside) {
  ZeroAmxSums();
  AddAmxProducts<kElements, kBlocks, kPanels>(run, beside);
  if (depth % 64 != 0) {
    alignas(64) std::byte padded[kPanels][16 * kWordRowBytes] = {};
    HONE_EACH(p, kPanels) {
      std::memcpy(padded[p], run.b + p * run.b_apart + run.steps * sizeof padded[0],
                  depth % 64 * kPanelWidth);
    }
    AddAmxProducts<kElements, kBlocks, kPanels>(
        {run.a + run.steps * 64, run.a_pitch, padded[0], kWordRowBytes, sizeof padded[0], 1},
        beside);
  }
  StoreAmxSums<kBlocks, kPanels>(products);
}

// Adds the products of one span, or of the part of it that is in this slice, to the tile's sums.
template <int kPanels>
class AmxSettler {
 public:
  HWY_INLINE AmxSettler(const TileFormat& f, const Strip& strip, const PanelTile& tile,
                        int64_t span, int64_t group, bool starts, bool ends)
      : starts_(starts),
        ends_(ends),
        has_zeros_(strip.zeros != nullptr),
        spans_(tile.spans + span * tile.rows),
        carried_(tile.carried),
        before_(span > 0 ? tile.sums : nullptr),
        to_(tile.out && span + 1 == f.spans ? tile.out : tile.sums),
        to_pitch_(to_ == tile.out ? f.out_pitch : kWidth) {
    ScalesAt(f, strip, group * kPanelWidth, scales_);
    HONE_EACH(j, kPanels) {
      zeros_[j] = ZerosAt(f, strip, (j * f.groups + group) * kPanelWidth);
      taken_[j] = !strip.totals ? Words{}
                                : LoadAs<Words>(strip.totals + (j * f.spans + span) * kPanelWidth) *
                                      SplatWord(f.zero_of_a);
    }
  }

  HWY_INLINE void Fetch(int64_t row) const {
    HONE_EACH(j, kPanels) __builtin_prefetch(to_ + row * to_pitch_ + j * kPanelWidth, 1);
  }

  HWY_INLINE void Settle(int64_t row, const int32_t* products) const {
    const SpanOfA of_a = spans_[row];
    HONE_EACH(j, kPanels) {
      const int64_t at = row * kWidth + j * kPanelWidth;
      const Words sum = LoadAs<Words>(products + j * kPanelWidth) +
                        (!starts_     ? LoadAs<Words>(carried_ + at)
                         : has_zeros_ ? zeros_[j] * SplatWord(of_a.negated_sum) - taken_[j]
                                      : SplatWord(of_a.start) - taken_[j]);
      if (ends_) {
        const V before = before_ ? hn::LoadU(D(), before_ + at) : hn::Zero(D());
        hn::StoreU(hn::MulAdd(hn::Mul(RealOf(sum), Splat(of_a.scale)), scales_[j], before), D(),
                   to_ + row * to_pitch_ + j * kPanelWidth);
      } else {
        StoreAt(carried_ + at, sum);
      }
    }
  }

 private:
  static constexpr int64_t kWidth = kPanels * kPanelWidth;

  const bool starts_, ends_, has_zeros_;
  const SpanOfA* const spans_;
  float* const carried_;
  const float* const before_;
  float* const to_;
  const int64_t to_pitch_;
  V scales_[kPanels];
  Words zeros_[kPanels], taken_[kPanels];
};

template <AmxElements kElements, int kPanels>
HWY_FLATTEN void AmxTile(const TileFormat& f, const Strip& strip, const PanelTile& tile) {
  const int64_t rows = tile.rows,
                fetch_step = CeilDiv(4 * tile.fetch_step, CeilDiv(rows, kAmxSide));
  int64_t span = strip.span, group = strip.group;
  uintptr_t fetch = tile.fetch;
  for (int64_t l = strip.begin, stop = 0; l < strip.end; l = stop, ++span) {
    const int64_t span_end = std::min(f.depth, (span + 1) * f.span);
    stop = std::min(strip.end, span_end);
    group += l == (group + 1) * f.group;
    const AmxSettler<kPanels> settler(f, strip, tile, span, group, l == span * f.span,
                                      stop == span_end);
    const int64_t rows_a_step = CeilDiv(kAmxSide, CeilDiv(stop - l, 64));
    alignas(64) int32_t products[kAmxSide * kAmxSide];
    int64_t settled = 0, first = 0;
    const auto settle_up_to = [&](int64_t end) HWY_ATTR {
      for (; settled < end; ++settled) {
        settler.Fetch(std::min(settled + kAmxSide, rows - 1));
        settler.Settle(settled, products + settled % kAmxSide * kAmxSide);
      }
    };
    const auto beside = [&]() HWY_ATTR { settle_up_to(std::min(first, settled + rows_a_step)); };
    for (int64_t row = 0; row < std::min(rows, kAmxSide); ++row) settler.Fetch(row);
    for (; first < rows; first += kAmxSide) {
      const AmxRun run = {.a = tile.a + first * f.a_pitch + l,
                          .a_pitch = f.a_pitch,
                          .b = strip.codes + (l - strip.begin) * kPanelWidth,
                          .b_pitch = kWordRowBytes,
                          .b_apart = strip.codes_pitch,
                          .steps = (stop - l) / 64,
                          .fetch = fetch,
                          .fetch_step = fetch_step,
                          .fetch_apart = tile.fetch_pitch};
      fetch += run.steps * fetch_step;
      if (rows - first > 16) {
        AmxSquare<kElements, 2, kPanels>(run, stop - l, products, beside);
      } else {
        AmxSquare<kElements, 1, kPanels>(run, stop - l, products, beside);
      }
    }
    settle_up_to(rows);
  }
}

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif  // HONE_KERNELS_MATMUL_QUANTIZED_CPU_AMX_TILE_INL_H_
