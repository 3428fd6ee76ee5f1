// Each way to add the products of 16 elements along K to a tile of sums. A lane is a column.

#if defined(HONE_KERNELS_MATMUL_QUANTIZED_CPU_PANEL_STEPS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef HONE_KERNELS_MATMUL_QUANTIZED_CPU_PANEL_STEPS_INL_H_
#undef HONE_KERNELS_MATMUL_QUANTIZED_CPU_PANEL_STEPS_INL_H_
#else
#define HONE_KERNELS_MATMUL_QUANTIZED_CPU_PANEL_STEPS_INL_H_
#endif

#include "kernels/backends/cpu/products-inl.h"
#include "kernels/matmul/quantized/cpu/panel_tiles.h"

#define HONE_EACH(index, count) \
  _Pragma("GCC unroll 16") for (int index = 0; index < (count); ++index)

#if !HWY_HAVE_SCALABLE
HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {

using DI = hn::RebindToSigned<D>;
using VI = hn::Vec<DI>;

HWY_INLINE VI SplatInt(int32_t value) { return hn::Set(DI(), value); }

HWY_INLINE VI SplatQuad(const std::byte* from) {
  int32_t quad;
  std::memcpy(&quad, from, sizeof quad);
  return SplatInt(quad);
}

// From a strip's first column to that of a vector, in a part that has `size` for each column.
HWY_INLINE int64_t OffsetOf(int vector, int64_t pitch, int64_t size) {
  return vector * kMaxLanes / kPanelWidth * pitch + vector * kMaxLanes % kPanelWidth * size;
}

// One step's operands.
template <Held kHeld>
struct Step {
  HWY_INLINE VI Word(int vector, int row) const {
    const std::byte* from = codes + OffsetOf(vector, codes_pitch, 4) + row * kWordRowBytes;
    return hn::LoadU(DI(), reinterpret_cast<const int32_t*>(from));
  }

  // Codes 4 * quad to 4 * quad + 3, a byte each.
  HWY_INLINE VI Quad(int vector, int quad) const {
    if constexpr (kHeld != Held::kNibbles) return Word(vector, quad);
    const VI word = Word(vector, quad / 2);
    return hn::And(quad % 2 ? hn::ShiftRight<4>(word) : word, SplatInt(0x0F0F0F0F));
  }

  // Code `l`, with others above it.
  HWY_INLINE VI Shifted(int vector, int l) const {
    if constexpr (kHeld != Held::kNibbles)
      return hn::ShiftRightSame(Word(vector, l / 4), l % 4 * 8);
    return hn::ShiftRightSame(Word(vector, l / 8), l % 4 * 8 + (l & 4));
  }
  HWY_INLINE VI Mask() const { return SplatInt(kHeld == Held::kNibbles ? 15 : 255); }

  // Code `l` less its zero, which has kRounder added.
  HWY_INLINE V Real(int vector, int l, V zero) const {
    if constexpr (kHeld == Held::kFloats) return hn::BitCast(D(), Word(vector, l));
    const VI rounder = hn::BitCast(DI(), Splat(kRounder));
    return hn::Sub(hn::BitCast(D(), hn::OrAnd(rounder, Shifted(vector, l), Mask())), zero);
  }

  HWY_INLINE const std::byte* Row(int row) const { return a + row * a_pitch; }

  const std::byte* a;
  int64_t a_pitch;
  const std::byte* codes;
  int64_t codes_pitch;
};

template <Held kHeld, int kRows, int kVectors>
HWY_INLINE void AddFloats(const Step<kHeld>& step, const V (&zeros)[kVectors],
                          V (&sums)[kRows][kVectors]) {
  HONE_EACH(l, kStepDepth) {
    V weights[kVectors];
    HONE_EACH(j, kVectors) weights[j] = step.Real(j, l, zeros[j]);
    HONE_EACH(i, kRows) {
      const V a = Splat(reinterpret_cast<const float*>(step.Row(i))[l]);
      HONE_EACH(j, kVectors) sums[i][j] = FloatProduct::Add(a, weights[j], sums[i][j]);
    }
  }
}

template <Dot kDot>
struct Bytewise;

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SSE4
#undef HONE_X86
#if HWY_TARGET == HWY_AVX3
#define HONE_X86(name) _mm512_##name
#elif HWY_TARGET == HWY_AVX2
#define HONE_X86(name) _mm256_##name
#else
#define HONE_X86(name) _mm_##name
#endif

// pmaddubsw saturates at 16 bits, so it is given no code above 15: eight such products are within
// 8 * 15 * 128. A byte goes through it as two halves.
template <>
struct Bytewise<Dot::kPlain> {
  template <Held kHeld, int kRows, int kVectors>
  static HWY_INLINE void Add(const Step<kHeld>& step, VI (&sums)[kRows][kVectors]) {
    HONE_EACH(j, kVectors) HONE_EACH(half, kHeld == Held::kBytes ? 2 : 1) {
      VI quads[4];
      HONE_EACH(q, 4) {
        quads[q] = step.Quad(j, q);
        if constexpr (kHeld == Held::kBytes)
          quads[q] = hn::And(half ? hn::ShiftRight<4>(quads[q]) : quads[q], SplatInt(0x0F0F0F0F));
      }
      HONE_EACH(i, kRows) {
        auto pairs = HONE_X86(maddubs_epi16)(quads[0].raw, SplatQuad(step.Row(i)).raw);
        HONE_EACH(q, 3) {
          const VI a = SplatQuad(step.Row(i) + 4 * q + 4);
          pairs = HONE_X86(add_epi16)(pairs, HONE_X86(maddubs_epi16)(quads[q + 1].raw, a.raw));
        }
        const auto weight = HONE_X86(set1_epi16)(half ? 16 : 1);
        sums[i][j] = hn::Add(sums[i][j], VI{HONE_X86(madd_epi16)(pairs, weight)});
        // Otherwise g++ keeps every row's broadcasts for the next vector, and spills them.
        asm volatile("" : "+v"(sums[i][j].raw) : : "memory");
      }
    }
  }
};

template <>
struct Bytewise<Dot::kVnni> {
  template <Held kHeld, int kRows, int kVectors>
  static HWY_INLINE void Add(const Step<kHeld>& step, VI (&sums)[kRows][kVectors]) {
    HONE_EACH(q, 4) {
      VI quads[kVectors];
      HONE_EACH(j, kVectors) quads[j] = step.Quad(j, q);
      HONE_EACH(i, kRows) {
        const VI a = SplatQuad(step.Row(i) + 4 * q);
        HONE_EACH(j, kVectors) {
#if HWY_TARGET == HWY_AVX3
          asm volatile("vpdpbusd %2, %1, %0"
                       : "+v"(sums[i][j].raw)
                       : "v"(quads[j].raw), "v"(a.raw));
#else
          asm volatile("%{vex%} vpdpbusd %2, %1, %0"
                       : "+x"(sums[i][j].raw)
                       : "x"(quads[j].raw), "x"(a.raw));
#endif
        }
      }
      // Otherwise a word stays in a register for its high halves, and a sum is spilled.
      if constexpr (kRows * kVectors > kRegisters / 2) asm volatile("" ::: "memory");
    }
  }
};
#else
template <>
struct Bytewise<Dot::kPlain> {
  template <Held kHeld, int kRows, int kVectors>
  static HWY_INLINE void Add(const Step<kHeld>& step, VI (&sums)[kRows][kVectors]) {
    for (int l = 0; l < kStepDepth; ++l) {
      HONE_EACH(j, kVectors) {
        const VI codes = hn::And(step.Shifted(j, l), step.Mask());
        HONE_EACH(i, kRows) {
          const VI a = SplatInt(static_cast<int8_t>(step.Row(i)[l]));
          sums[i][j] = hn::Add(sums[i][j], hn::Mul(codes, a));
        }
      }
    }
  }
};
#endif

#if HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64
HWY_INLINE int32x4_t LoadQuads(const std::byte* from) {
  return vld1q_s32(reinterpret_cast<const int32_t*>(from));
}

// sdot's operands are both signed, so whole bytes lose 128.
template <>
struct Bytewise<Dot::kNeonDot> {
  template <Held kHeld, int kRows, int kVectors>
  static HWY_INLINE void Add(const Step<kHeld>& step, VI (&sums)[kRows][kVectors]) {
    int32x4_t a[kRows];
    HONE_EACH(i, kRows) a[i] = LoadQuads(step.Row(i));
    const VI flip = SplatInt(kHeld == Held::kBytes ? static_cast<int32_t>(0x80808080) : 0);
    [&]<int... kQuads>(std::integer_sequence<int, kQuads...>) HWY_ATTR {
      (AddQuad<kQuads>(step, a, flip, sums), ...);
    }
    (std::make_integer_sequence<int, 4>());
  }

  template <int kQuad, Held kHeld, int kRows, int kVectors>
  static HWY_INLINE void AddQuad(const Step<kHeld>& step, const int32x4_t (&a)[kRows], VI flip,
                                 VI (&sums)[kRows][kVectors]) {
    HONE_EACH(j, kVectors) {
      const VI quad = hn::Xor(step.Quad(j, kQuad), flip);
      HONE_EACH(i, kRows) {
        asm(".arch_extension dotprod\nsdot %0.4s, %1.16b, %2.4b[%3]"
            : "+w"(sums[i][j].raw)
            : "w"(quad.raw), "w"(a[i]), "i"(kQuad));
      }
    }
  }
};

// usmmla multiplies two columns by two rows, eight deep. So within a span, each pair of rows has
// its sums interleaved: one vector has both rows of two columns, and the other has the rest.
template <>
struct Bytewise<Dot::kNeonI8mm> {
  template <Held kHeld, int kRows, int kVectors>
  static HWY_INLINE void Add(const Step<kHeld>& step, VI (&sums)[kRows][kVectors]) {
    HONE_EACH(half, 2) HONE_EACH(j, kVectors) {
      const VI first = step.Quad(j, 2 * half), second = step.Quad(j, 2 * half + 1);
      const int32x4_t columns[2] = {vzip1q_s32(first.raw, second.raw),
                                    vzip2q_s32(first.raw, second.raw)};
      const auto eight = [&](int i) HWY_ATTR {
        return vld1_s32(reinterpret_cast<const int32_t*>(step.Row(i) + 8 * half));
      };
      HONE_EACH(i, kRows / 2 * 2) {
        asm(".arch_extension i8mm\nusmmla %0.4s, %1.16b, %2.16b"
            : "+w"(sums[i][j].raw)
            : "w"(columns[i % 2]), "w"(vcombine_s32(eight(i & ~1), eight(i | 1))));
      }
      if constexpr (kRows % 2 == 1) {
        asm(".arch_extension i8mm\nusdot %0.4s, %1.16b, %3.4b[0]\nusdot %0.4s, %2.16b, %3.4b[1]"
            : "+&w"(sums[kRows - 1][j].raw)
            : "w"(first.raw), "w"(second.raw), "w"(eight(kRows - 1)));
      }
    }
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void Interleave(VI (&sums)[kRows][kVectors], bool undo) {
    HONE_EACH(i, kRows / 2) HONE_EACH(j, kVectors) {
      int32x4_t &upper = sums[2 * i][j].raw, &lower = sums[2 * i + 1][j].raw;
      const int32x4x2_t both = undo ? vuzpq_s32(upper, lower) : vzipq_s32(upper, lower);
      upper = both.val[0];
      lower = both.val[1];
    }
  }
};
#endif

}  // namespace hone::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif  // HONE_KERNELS_MATMUL_QUANTIZED_CPU_PANEL_STEPS_INL_H_
