// Turns codes into the operands of tensor cores.

#ifdef LOWEST_CODE
typedef int Sum;
#define SUM_OPERAND "+r"
#else
typedef float Sum;
#define SUM_OPERAND "+f"

// The scales and zeros of four columns, as they are stored.
typedef struct {
  uint scales[2], zeros;
} Table;

INLINE Table load_table(__local const uchar* scales, __local const uchar* zeros) {
  const uint2 both = *(__local const uint2*)scales;
  const Table table = {{both.x, both.y}, HAS_ZEROS ? *(__local const uint*)zeros : 0};
  return table;
}

// Two weights of column `j`, from bytes `first` and `first + step` of `codes`. With 4 bits, those
// are in the low halves, and the step is 2.
INLINE uint decode_pair(const uint codes, const int first, const int step, const Table table,
                        const int j, const int zero_offset) {
#if BITS == 4
  // A code that is put in the low bits of ROUNDERS is added to 1024 in f16, or to 128 in bf16.
  const uint less_zero = pick_bytes(table.zeros + zero_offset * 0x01010101U, ROUNDERS | 0x80008000,
                                    0x5050 + 0x0101 * j);
  const uint scale = pick_bytes(table.scales[j / 2], 0, j % 2 ? 0x3232 : 0x1010);
  const uint pair = and_or(codes >> 8 * first, 0x000f000f, ROUNDERS);
  return fma_pair(fma_pair(pair, ONES, less_zero), scale, 0x80008000);
#else
  const float zero = ROUNDER + ((int)(table.zeros >> 8 * j & 255) + zero_offset);
  float pair[2];
  UNROLLED for (int i = 0; i < 2; ++i) {
    const uint code = pick_bytes(codes, as_uint(ROUNDER), 0x7650 + first + i * step);
    pair[i] = (as_float(code) - zero) * unpack(table.scales, j);
  }
  return pack_word(pair);
#endif
}

// For each of four columns, the eight weights that start with its first word of `codes`, in order.
INLINE void decode_eight(uint weights[4][4], uint codes[BITS / 4][4], const Table table,
                         const int zero_offset) {
  UNROLLED for (int j = 0; j < 4; ++j) {
    UNROLLED for (int i = 0; i < 4; ++i) {
#if BITS == 4
      const uint halves = pick_bytes(codes[0][j], 0, 0x3120) >> i / 2 * 4;
      weights[j][i] = decode_pair(halves, i % 2, 2, table, j, zero_offset);
#else
      weights[j][i] = decode_pair(codes[i / 2][j], i % 2 * 2, 1, table, j, zero_offset);
#endif
    }
  }
}
#endif
