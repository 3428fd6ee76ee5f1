// B in panels, which quantized.h describes: how a kernel finds it, and how it is packed.
//
// Offsets are in bytes, from the start of their buffers. A caller's own panels lie in three buffers,
// and packed ones in one.

#define CODES_A_WORD (32 / BITS)

#define WEIGHT_PARAMETERS                                                                      \
  __global const uchar *UNSHARED scale_bytes, __global const uchar *UNSHARED zero_bytes,       \
      long scales_at, long zeros_at, long totals_at, Index panels, Index words,                \
      Index groups, int zero_offset, float a_scale, int a_zero

typedef struct {
  __global const uint* codes;
  __global const Element* scales;
  __global const uchar* zeros;
  __global const int* totals;
  int zero_offset;
} Columns;

// From `column` to the end of its panel. Past B's last panel, that one stands in.
#define COLUMNS_FROM(column)                                                                   \
  columns_from((__global const uchar*)b, scale_bytes + scales_at, zero_bytes + zeros_at,       \
               totals_at, min((Index)(column) / 16, panels - 1), (column) % 16, words, groups, \
               zero_offset)

INLINE Columns columns_from(__global const uchar* b, __global const uchar* scales,
                            __global const uchar* zeros, const long totals_at, const long panel,
                            const int inside, const Index words, const Index groups,
                            const int zero_offset) {
  const Columns columns = {(__global const uint*)b + panel * words * 16 + inside,
                           (__global const Element*)scales + panel * groups * 16 + inside,
                           zeros + panel * groups * 16 + inside,
                           (__global const int*)(b + totals_at) + panel * 16 + inside, zero_offset};
  return columns;
}

// These three take four columns, from a multiple of four.
INLINE void load_codes(uint* four, const Columns* columns, const Index word) {
  vstore4(*(__global const uint4*)(columns->codes + word * 16), 0, four);
}

INLINE void load_scales(float* four, const Columns* columns, const Index group) {
  load_run(four, columns->scales + group * 16, 4);
}

INLINE void load_zeros(int* four, const Columns* columns, const Index group) {
  const uint word = HAS_ZEROS ? *(__global const uint*)(columns->zeros + group * 16) : 0;
  UNROLLED for (int j = 0; j < 4; ++j) four[j] = (int)(word >> 8 * j & 255) + columns->zero_offset;
}

// Where in its word code `i` lies.
INLINE int shift_of(const int i) { return i % 4 * 8 + (i & 4); }
INLINE uint code_of(const uint word, const int i) { return word >> shift_of(i) & ((1 << BITS) - 1); }

// Floats from here on are integers, so a code that is put in the low bits is added.
#define ROUNDER 0x1.8p23f
INLINE float rounded_code(const uint word, const int i) {
  return as_float(as_uint(ROUNDER) | code_of(word, i));
}

// A Quantized::Table whose columns are evenly spaced.
typedef struct {
  long row, column;
} Steps;

// Item (panel, i, column) packs word i and group i, where there are such. With an integer A, it
// also totals the i-th run of EXACT_TERMS.
KERNEL(PACK_GROUP) pack_weights(__global const uchar* b, __global const Element* scales,
                                __global const uchar* zeros, __global uchar* packed, Steps b_steps,
                                Steps scale_steps, Steps zero_steps, long scales_at, long zeros_at,
                                long totals_at, long n, long k, long words, long groups,
                                int in_pairs, int code_offset, int zero_offset) {
  const long id = (long)get_group_id(0) * PACK_GROUP + get_local_id(0);
  const long panel = id / 16 / words, i = id / 16 % words, column = min(panel * 16 + id % 16, n - 1);
  if (panel * 16 >= n) return;
  b += column * b_steps.column;
#define CODE_AT(l) \
  ((b[((l) >> in_pairs) * b_steps.row] >> ((l)&in_pairs) * 4) + code_offset & ((1 << BITS) - 1))
  uint word = 0;
  UNROLLED for (int j = 0; j < CODES_A_WORD; ++j) {
    if (i * CODES_A_WORD + j < k) word |= (uint)CODE_AT(i * CODES_A_WORD + j) << shift_of(j);
  }
  ((__global uint*)packed)[id] = word;

  const long group = min(i, groups - 1), entry = (panel * groups + i) * 16 + id % 16;
  const int zero = !HAS_ZEROS ? 0
                              : zeros[group * zero_steps.row + column * zero_steps.column] ^
                                    (code_offset ? 128 : 0);
  if (i < groups) {
    ((__global Element*)(packed + scales_at))[entry] =
        scales[i * scale_steps.row + column * scale_steps.column];
    if (HAS_ZEROS) packed[zeros_at + entry] = zero;
  }
#ifdef LOWEST_CODE
  const long runs = CEIL_DIV(k, EXACT_TERMS);
  if (i >= runs) return;
  int total = 0;
  for (long l = i * EXACT_TERMS; l < min(k, (i + 1) * EXACT_TERMS); ++l)
    total += (int)CODE_AT(l) - zero - zero_offset;
  ((__global int*)(packed + totals_at))[(panel * runs + i) * 16 + id % 16] = total;
#endif
}
