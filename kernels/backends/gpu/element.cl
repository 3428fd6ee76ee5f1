// Moves runs of elements between global memory and floats. Data travels as 32-bit words, since
// compilers split vectors of narrower types into narrower accesses. Each `count` and `step` below
// is a constant at its call, so the loops and branches fold away.

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("unroll")
#define KERNEL(size) __kernel __attribute__((reqd_work_group_size(size, 1, 1))) void
#define PASTE(a, b) PASTE_EXPANDED(a, b)
#define PASTE_EXPANDED(a, b) a##b
#define CEIL_DIV(a, b) (((a) + (b)-1) / (b))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

#if WIDE_INDEX
typedef long Index;
#else
typedef int Index;
#endif

#if ELEMENT_BYTES == 4
typedef uint Element;
#elif ELEMENT_BYTES == 2
typedef ushort Element;
#else
typedef uchar Element;
#endif

#define PER_WORD (4 / ELEMENT_BYTES)
#define PER_ACCESS (16 / ELEMENT_BYTES)
#define WORDS(count) CEIL_DIV(count, PER_WORD)

// Element `i` of packed words.
INLINE float unpack(const uint* words, const int i) {
  const uint word = words[i / PER_WORD];
  const Element bits = word >> (i % PER_WORD * 8 * ELEMENT_BYTES);
#if DTYPE_F32
  return as_float(bits);
#elif DTYPE_F16
  return vload_half(0, (const half*)&bits);
#elif DTYPE_BF16
  return as_float(i % 2 ? word & 0xffff0000 : word << 16);
#elif DTYPE_QASYMM8
  return bits;
#elif DTYPE_QS16
  return as_short(bits);
#else
  return as_char(bits);
#endif
}

// Rounds to nearest even; integers saturate.
INLINE Element narrow(const float value) {
#if DTYPE_F32
  return as_uint(value);
#elif DTYPE_F16
  ushort bits;
  vstore_half_rte(value, 0, (half*)&bits);
  return bits;
#elif DTYPE_BF16
  const uint bits = as_uint(value);
  return isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#elif DTYPE_QASYMM8
  return convert_uchar_sat_rte(value);
#elif DTYPE_QS16
  return as_ushort(convert_short_sat_rte(value));
#else
  return as_uchar(convert_char_sat_rte(value));
#endif
}

INLINE uint pack_word(const float* values) {
  uint word = 0;
#if HAS_MMA && DTYPE_F16
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(values[0]), "f"(values[1]));
#elif HAS_MMA && DTYPE_BF16
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(values[0]), "f"(values[1]));
#else
  UNROLLED for (int i = 0; i < PER_WORD; ++i) {
    word |= (uint)narrow(values[i]) << (i * 8 * ELEMENT_BYTES);
  }
#endif
  return word;
}

// Loads `count` elements, a power of two, from an address aligned to them (or to 16 bytes).
INLINE void load_words(uint* words, __global const Element* from, const int count) {
  const int bytes = count * ELEMENT_BYTES;
  if (bytes >= 16) {
    UNROLLED for (int i = 0; i < bytes / 16; ++i) {
      vstore4(((__global const uint4*)from)[i], i, words);
    }
  } else if (bytes == 8) {
    vstore2(*(__global const uint2*)from, 0, words);
  } else if (bytes == 4) {
    words[0] = *(__global const uint*)from;
  } else {
    words[0] = bytes == 2 ? *(__global const ushort*)from : *(__global const uchar*)from;
  }
}

// The same, for at most 16 elements, as floats.
INLINE void load_run(float* values, __global const Element* from, const int count) {
  uint words[WORDS(16)];
  load_words(words, from, count);
  UNROLLED for (int i = 0; i < count; ++i) values[i] = unpack(words, i);
}

INLINE float load_one(__global const Element* from) {
  float value;
  load_run(&value, from, 1);
  return value;
}

// Stores at most 16 elements, under the conditions of load_words.
INLINE void store_run(__global Element* to, const float* values, const int count) {
  const int bytes = count * ELEMENT_BYTES;
  uint words[WORDS(16)];
  UNROLLED for (int i = 0; i < bytes / 4; ++i) words[i] = pack_word(values + i * PER_WORD);
  if (bytes >= 16) {
    UNROLLED for (int i = 0; i < bytes / 16; ++i)((__global uint4*)to)[i] = vload4(i, words);
  } else if (bytes == 8) {
    *(__global uint2*)to = vload2(0, words);
  } else if (bytes == 4) {
    *(__global uint*)to = words[0];
  } else {
    UNROLLED for (int i = 0; i < count; ++i) to[i] = narrow(values[i]);
  }
}
