// Each way to add the products of 16 elements along K to a tile of sums. A lane is a column.
//
// Each asm takes its sum by value, since one that named an element of an array would keep the whole
// array in memory.

#if defined(HONE_KERNELS_MATMUL_QUANTIZED_CPU_PANEL_STEPS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef HONE_KERNELS_MATMUL_QUANTIZED_CPU_PANEL_STEPS_INL_H_
#undef HONE_KERNELS_MATMUL_QUANTIZED_CPU_PANEL_STEPS_INL_H_
#else
#define HONE_KERNELS_MATMUL_QUANTIZED_CPU_PANEL_STEPS_INL_H_
#endif

#include "kernels/backends/cpu/products-inl.h"
#include "kernels/matmul/quantized/cpu/panel_tiles.h"

#define HONE_EACH(index, count) \
  _Pragma("GCC unroll 16") for (int index = 0; (index) < (count); ++(index))

#if !HWY_HAVE_SCALABLE
HWY_BEFORE_NAMESPACE();
namespace hone::cpu::HWY_NAMESPACE {

// Unsigned, since a sum may wrap on its way to a result that fits.
using Words = uint32_t __attribute__((vector_size(4 * kMaxLanes)));

template <class T>
HWY_INLINE T LoadAs(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class To, class From>
HWY_INLINE To SameBits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  return LoadAs<To>(&from);
}

HWY_INLINE Words SplatWord(int32_t value) { return Words{} + static_cast<uint32_t>(value); }

HWY_INLINE Words SplatQuad(const std::byte* from) { return SplatWord(LoadAs<int32_t>(from)); }

// From a strip's first column to that of a vector, in a part that has `size` for each column.
HWY_INLINE int64_t OffsetOf(int vector, int64_t pitch, int64_t size) {
  return vector * kMaxLanes / kPanelWidth * pitch + vector * kMaxLanes % kPanelWidth * size;
}

// One step's operands.
template <Held kHeld>
struct Step {
  HWY_INLINE Words Word(int vector, int row) const {
    return LoadAs<Words>(codes + OffsetOf(vector, codes_pitch, 4) + row * kWordRowBytes);
  }

  // Codes 4 * quad to 4 * quad + 3, a byte each.
  HWY_INLINE Words Quad(int vector, int quad) const {
    if constexpr (kHeld != Held::kNibbles) return Word(vector, quad);
    return Word(vector, quad / 2) >> (quad % 2 * 4) & 0x0F0F0F0F;
  }

  HWY_INLINE Words Code(int vector, int l) const {
    if constexpr (kHeld != Held::kNibbles) return Word(vector, l / 4) >> (l % 4 * 8) & 255;
    return Word(vector, l / 8) >> (l % 4 * 8 + (l & 4)) & 15;
  }

  // Code `l` less its zero, which has kRounder added.
  HWY_INLINE V Real(int vector, int l, V zero) const {
    if constexpr (kHeld == Held::kFloats) return SameBits<V>(Word(vector, l));
    return hn::Sub(SameBits<V>(Code(vector, l) | SameBits<uint32_t>(kRounder)), zero);
  }

  HWY_INLINE const std::byte* Row(int row) const { return a + row * a_pitch; }

  // Makes g++ load and work out again what it would otherwise keep, at the cost of spilling.
  HWY_INLINE void Forget() {
    auto [same_a, same_a_pitch, same_codes, same_codes_pitch] = *this;
    asm volatile("" : "+r"(same_a), "+r"(same_a_pitch), "+r"(same_codes), "+r"(same_codes_pitch));
    *this = {same_a, same_a_pitch, same_codes, same_codes_pitch};
  }

  const std::byte* a;
  int64_t a_pitch;
  const std::byte* codes;
  int64_t codes_pitch;
};

template <Held kHeld, int kRows, int kVectors>
HWY_INLINE void AddFloats(Step<kHeld>& step, const V (&zeros)[kVectors],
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

// The size of an element of A.
template <Dot kDot, Held kHeld>
constexpr int kSizeOfA = kDot == Dot::kFloats ? 4
                         : kDot == Dot::kPlain&& kHeld == Held::kBytes &&
                                 (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2)
                             ? 2
                             : 1;

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
// Unsigned bytes by signed ones, in pairs, added to 16-bit sums.
template <bool kIsFirst>
HWY_INLINE Words AddPairs(Words pairs, Words codes, Words a) {
  asm volatile("vpmaddubsw %0, %1, %0" : "+v"(a) : "v"(codes));
  if constexpr (!kIsFirst) asm volatile("vpaddw %1, %0, %0" : "+v"(a) : "v"(pairs));
  return a;
}

// 16-bit integers by others, in pairs.
HWY_INLINE Words AddWidened(Words sum, Words a, Words b) {
  Words products;
  asm volatile("vpmaddwd %3, %2, %1\nvpaddd %1, %0, %0"
               : "+v"(sum), "=v"(products)
               : "v"(a), "v"(b));
  return sum;
}

HWY_INLINE Words AddDots(Words sum, Words codes, Words a) {
#if HWY_TARGET == HWY_AVX3
  asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(codes), "v"(a));
#else
  asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(codes), "x"(a));
#endif
  return sum;
}

// vpmaddubsw saturates at 16 bits, so it is given no code above 15: eight such products are within
// 8 * 15 * 128. Whole bytes are multiplied in 16 bits.
template <>
struct Bytewise<Dot::kPlain> {
  template <Held kHeld, int kRows, int kVectors>
  static HWY_INLINE void Add(Step<kHeld>& step, Words (&sums)[kRows][kVectors]) {
    HONE_EACH(j, kVectors) {
      Words quads[4];
      HONE_EACH(q, 4) quads[q] = step.Quad(j, q);
      HONE_EACH(i, kRows) {
        Words pairs = AddPairs<true>(Words{}, quads[0], SplatQuad(step.Row(i)));
        HONE_EACH(q, 3) {
          pairs = AddPairs<false>(pairs, quads[q + 1], SplatQuad(step.Row(i) + 4 * q + 4));
        }
        sums[i][j] = AddWidened(sums[i][j], pairs, SplatWord(0x10001));
      }
      if constexpr (kRows > 1) step.Forget();
    }
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void Add(Step<Held::kBytes>& step, Words (&sums)[kRows][kVectors]) {
    using Halves = uint16_t __attribute__((vector_size(sizeof(Words))));
    HONE_EACH(pair, 8) {
      Words codes[kVectors];
      HONE_EACH(j, kVectors) {
        const auto both = SameBits<Halves>(step.Word(j, pair / 2));
        codes[j] = SameBits<Words>(pair % 2 ? both >> 8 : both & 255);
      }
      HONE_EACH(i, kRows) {
        const Words a = SplatQuad(step.Row(i) + 4 * pair);
        HONE_EACH(j, kVectors) sums[i][j] = AddWidened(sums[i][j], a, codes[j]);
      }
      if (pair % 2 == 0 && (kRows + 2) * kVectors > kRegisters - 4) step.Forget();
    }
  }
};

template <>
struct Bytewise<Dot::kVnni> {
  template <Held kHeld, int kRows, int kVectors>
  static HWY_INLINE void Add(Step<kHeld>& step, Words (&sums)[kRows][kVectors]) {
    HONE_EACH(q, 4) {
      Words quads[kVectors];
      HONE_EACH(j, kVectors) quads[j] = step.Quad(j, q);
      HONE_EACH(i, kRows) {
        const Words a = SplatQuad(step.Row(i) + 4 * q);
        HONE_EACH(j, kVectors) sums[i][j] = AddDots(sums[i][j], quads[j], a);
      }
      if constexpr (kHeld == Held::kNibbles && (kRows + 2) * kVectors > kRegisters - 4) {
        if (q % 2 == 0) step.Forget();
      }
    }
  }
};
#else
template <>
struct Bytewise<Dot::kPlain> {
  template <Held kHeld, int kRows, int kVectors>
  static HWY_INLINE void Add(Step<kHeld>& step, Words (&sums)[kRows][kVectors]) {
    for (int l = 0; l < kStepDepth; ++l) {
      HONE_EACH(i, kRows) HONE_EACH(j, kVectors) {
        sums[i][j] += step.Code(j, l) * SplatWord(static_cast<int8_t>(step.Row(i)[l]));
      }
    }
  }
};
#endif

#if HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64
// Lets the assembler take these instructions, and any that the compiler may use after them.
#define HONE_LATER_ARM ".arch armv8.6-a+sve2+sha3\n"

template <int kQuad>
HWY_INLINE Words Sdot(Words sum, Words codes, Words a) {
  asm(HONE_LATER_ARM "sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sum) : "w"(codes), "w"(a), "i"(kQuad));
  return sum;
}

template <int kQuad>
HWY_INLINE Words Usdot(Words sum, Words codes, Words a) {
  asm(HONE_LATER_ARM "usdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sum) : "w"(codes), "w"(a), "i"(kQuad));
  return sum;
}

HWY_INLINE Words Usmmla(Words sum, Words columns, Words rows) {
  asm(HONE_LATER_ARM "usmmla %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(columns), "w"(rows));
  return sum;
}

// sdot's operands are both signed, so whole bytes lose 128.
template <>
struct Bytewise<Dot::kNeonDot> {
  template <Held kHeld, int kRows, int kVectors>
  static HWY_INLINE void Add(Step<kHeld>& step, Words (&sums)[kRows][kVectors]) {
    HONE_EACH(j, kVectors) {
      Words quads[4];
      HONE_EACH(q, 4) quads[q] = step.Quad(j, q) ^ (kHeld == Held::kBytes ? 0x80808080 : 0);
      HONE_EACH(i, kRows) {
        const auto a = LoadAs<Words>(step.Row(i));
        sums[i][j] = Sdot<1>(Sdot<0>(sums[i][j], quads[0], a), quads[1], a);
        sums[i][j] = Sdot<3>(Sdot<2>(sums[i][j], quads[2], a), quads[3], a);
      }
    }
  }
};

// usmmla multiplies two columns by two rows, eight deep. So within a span, each pair of rows has
// its sums interleaved: one vector has both rows of two columns, and the other has the rest.
template <>
struct Bytewise<Dot::kNeonI8mm> {
  template <Held kHeld, int kRows, int kVectors>
  static HWY_INLINE void Add(Step<kHeld>& step, Words (&sums)[kRows][kVectors]) {
    HONE_EACH(half, 2) HONE_EACH(j, kVectors) {
      const Words first = step.Quad(j, 2 * half), second = step.Quad(j, 2 * half + 1);
      const Words columns[2] = {vzip1q_u32(first, second), vzip2q_u32(first, second)};
      HONE_EACH(i, kRows) {
        const auto upper = LoadAs<uint32x2_t>(step.Row(i & ~1) + 8 * half);
        const auto lower = LoadAs<uint32x2_t>(step.Row(std::min(i | 1, kRows - 1)) + 8 * half);
        const Words rows = vcombine_u32(upper, lower);
        sums[i][j] = (i | 1) < kRows ? Usmmla(sums[i][j], columns[i % 2], rows)
                                     : Usdot<1>(Usdot<0>(sums[i][j], first, rows), second, rows);
      }
    }
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void Interleave(Words (&sums)[kRows][kVectors], bool undo) {
    HONE_EACH(i, kRows / 2) HONE_EACH(j, kVectors) {
      Words &upper = sums[2 * i][j], &lower = sums[2 * i + 1][j];
      const uint32x4x2_t both = undo ? vuzpq_u32(upper, lower) : vzipq_u32(upper, lower);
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
