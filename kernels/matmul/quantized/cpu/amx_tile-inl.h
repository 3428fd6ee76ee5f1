// A tile of up to 32 rows by two panels on AMX, whose operands are laid out as a panel is. AMX adds
// the products of a span, and vectors do the rest as in panel_tiles.cc.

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

// Writes [row][32] sums of the products over `depth` from `l` on. It reads whole blocks of 16 rows
// of A, and up to 48 bytes past their end.
template <int kBlocks, int kPanels>
HWY_INLINE void AmxProducts(const TileFormat& f, const Strip& strip, const PanelTile& tile, int64_t l,
                            int64_t depth, int32_t* sums) {
  const int64_t done = (l - strip.begin) / kStepDepth;
  AmxRun run = {.a = tile.a + l,
                .a_pitch = f.a_pitch,
                .b = strip.codes + done * StepBytes(Held::kBytes),
                .b_pitch = kWordRowBytes,
                .b_apart = strip.codes_pitch,
                .steps = depth / 64,
                .fetch = tile.fetch + done * tile.fetch_step,
                .fetch_step = 4 * tile.fetch_step,
                .fetch_apart = tile.fetch_pitch};
  ZeroAmxSums();
  AddAmxProducts<AmxElements::kBytes, kBlocks, kPanels>(run);
  if (depth % 64 != 0) {
    alignas(64) std::byte padded[kPanels][16 * kWordRowBytes] = {};
    HONE_EACH(p, kPanels) {
      std::memcpy(padded[p], run.b + p * run.b_apart + run.steps * sizeof padded[0],
                  depth % 64 * kPanelWidth);
    }
    AddAmxProducts<AmxElements::kBytes, kBlocks, kPanels>(
        {run.a + run.steps * 64, f.a_pitch, padded[0], kWordRowBytes, sizeof padded[0], 1});
  }
  StoreAmxSums<kBlocks, kPanels>(sums);
}

template <int kBlocks, int kPanels>
void AmxTile(const TileFormat& format, const Strip& given_strip, const PanelTile& given_tile) {
  // Copies, which no store can change.
  const TileFormat f = format;
  const Strip strip = given_strip;
  const PanelTile tile = given_tile;
  constexpr int64_t kWidth = kPanels * kPanelWidth;
  int64_t span = strip.span, group = strip.group;
  for (int64_t l = strip.begin, stop = 0; l < strip.end; l = stop, ++span) {
    const int64_t span_end = std::min(f.depth, (span + 1) * f.span);
    const bool starts = l == span * f.span, is_result = tile.out && span + 1 == f.spans;
    stop = std::min(strip.end, span_end);
    if (is_result && stop == span_end) {
      for (int64_t i = 0; i < tile.rows; ++i)
        HONE_EACH(j, kPanels) __builtin_prefetch(tile.out + i * f.out_pitch + j * kPanelWidth, 1);
    }
    alignas(64) int32_t products[kAmxSide * kAmxSide];
    AmxProducts<kBlocks, kPanels>(f, strip, tile, l, stop - l, products);

    group += l == (group + 1) * f.group;
    V scales[kPanels];
    Words zeros[kPanels], taken[kPanels] = {};
    ScalesAt(f, strip, group * kPanelWidth, scales);
    HONE_EACH(j, kPanels) {
      zeros[j] = ZerosAt(f, strip, (j * f.groups + group) * kPanelWidth);
      if (strip.totals)
        taken[j] = LoadAs<Words>(strip.totals + (j * f.spans + span) * kPanelWidth) * SplatWord(f.zero_of_a);
    }
    for (int64_t i = 0; i < tile.rows; ++i) {
      const SpanOfA& of_a = tile.spans[span * tile.rows + i];
      float* const to = is_result ? tile.out + i * f.out_pitch : tile.sums + i * kWidth;
      HONE_EACH(j, kPanels) {
        const int64_t at = i * kWidth + j * kPanelWidth;
        Words sum = LoadAs<Words>(products + i * kAmxSide + j * kPanelWidth);
        sum += !starts       ? LoadAs<Words>(tile.carried + at)
               : strip.zeros ? zeros[j] * SplatWord(of_a.negated_sum) - taken[j]
                             : SplatWord(of_a.start) - taken[j];
        if (stop < span_end) {
          StoreAt(tile.carried + at, sum);
          continue;
        }
        const V before = span == 0 ? hn::Zero(D()) : hn::LoadU(D(), tile.sums + at);
        hn::StoreU(hn::MulAdd(hn::Mul(RealOf(sum), Splat(of_a.scale)), scales[j], before), D(),
                   to + j * kPanelWidth);
      }
    }
  }
}

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif  // HONE_KERNELS_MATMUL_QUANTIZED_CPU_AMX_TILE_INL_H_
