// Reads a strip's scales and zeros into vectors.

#if defined(HONE_KERNELS_MATMUL_QUANTIZED_CPU_PANEL_TABLES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef HONE_KERNELS_MATMUL_QUANTIZED_CPU_PANEL_TABLES_INL_H_
#undef HONE_KERNELS_MATMUL_QUANTIZED_CPU_PANEL_TABLES_INL_H_
#else
#define HONE_KERNELS_MATMUL_QUANTIZED_CPU_PANEL_TABLES_INL_H_
#endif

#include "kernels/matmul/quantized/cpu/panel_steps-inl.h"

#if !HWY_HAVE_SCALABLE
HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {

template <int kVectors>
constexpr int kPanelsOf = std::max<int>(1, kVectors* kMaxLanes / kPanelWidth);

HWY_INLINE void FetchToL2(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

// `at` counts entries from the strip's first.
HWY_INLINE Words ZerosAt(const TileFormat& f, const Strip& strip, int64_t at) {
  if (!strip.zeros) return SplatWord(f.zero_offset);
  const auto stored = hn::LoadU(hn::Rebind<uint8_t, D>(), strip.zeros + at);
  return SameBits<Words>(hn::PromoteTo(hn::RebindToSigned<D>(), stored)) + SplatWord(f.zero_offset);
}

HWY_INLINE V RealOf(Words integers) {
  return hn::ConvertTo(D(), SameBits<hn::Vec<hn::RebindToSigned<D>>>(integers));
}

HWY_INLINE V RoundedZeros(Words zeros) { return hn::Add(RealOf(zeros), Splat(kRounder)); }

// By value, for the reason that panel_steps-inl.h gives.
template <class T>
HWY_INLINE void StoreAt(void* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

template <DType kType, int kVectors>
HWY_INLINE void ReadScales(const std::byte* from, int64_t pitch, V (&scales)[kVectors]) {
  const auto* first = reinterpret_cast<const Stored<kType>*>(from);
  HONE_EACH(j, kVectors) scales[j] = Read<kType>(first + OffsetOf(j, pitch, 1));
  // The next strip's.
  constexpr int kPanels = kPanelsOf<kVectors>;
  HONE_EACH(p, kPanels)
  FetchToL2(reinterpret_cast<uintptr_t>(from) + (kPanels + p) * pitch * SizeOf(kType));
}

template <int kVectors>
HWY_INLINE void ScalesAt(const TileFormat& f, const Strip& strip, int64_t entry,
                         V (&scales)[kVectors]) {
  const int64_t pitch = f.groups * kPanelWidth;
  if (strip.scale_type == DType::kF32) {
    ReadScales<DType::kF32>(strip.scales + 4 * entry, pitch, scales);
  } else if (strip.scale_type == DType::kBf16) {
    ReadScales<DType::kBf16>(strip.scales + 2 * entry, pitch, scales);
  } else {
    ReadScales<DType::kF16>(strip.scales + 2 * entry, pitch, scales);
  }
}

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif  // HONE_KERNELS_MATMUL_QUANTIZED_CPU_PANEL_TABLES_INL_H_
