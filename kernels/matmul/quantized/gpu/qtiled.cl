// Matmul by quantised weights on any device. An item has ROWS rows of four columns, and unpacks
// their codes in registers, 16 along K at a time. SLICES items share each such tile, taking those
// steps in turn, and local memory adds their sums. Integers are multiplied exactly.

#define ACROSS (BN / 4)

#ifndef LOWEST_CODE
typedef float Term;
typedef float Sum;
#else
typedef int Term;
#if DEEP
typedef long Sum;
#else
typedef int Sum;
#endif
#endif

// A word's worth of a row of A, with zeros from `left` on.
INLINE void load_terms(Term* terms, __global const Factor* from, const Index left, const int zero) {
  const int run = LESSER(A_ALIGN, CODES_A_WORD);
  UNROLLED for (int i = 0; i < CODES_A_WORD; ++i) terms[i] = 0;
  UNROLLED for (int i = 0; i < CODES_A_WORD; i += run) {
    if (i >= left) continue;
#ifdef LOWEST_CODE
    UNROLLED for (int j = i; j < i + run; ++j) {
      terms[j] = (LOWEST_CODE ? (int)as_char(from[j]) : (int)from[j]) - zero;
    }
#else
    load_run(terms + i, from + i, run);
#endif
  }
}

KERNEL(GROUP) matmul(MATMUL_PARAMETERS, WEIGHT_PARAMETERS) {
  LOCAL_POOL(Sum, board, 8);
  DECLARE_PRODUCT(p);
  const int id = get_local_id(0), slice = id / ACROSS % SLICES;
  const Index row = p.row + id / (ACROSS * SLICES) * ROWS, column = p.column + id % ACROSS * 4;
  const Columns columns = COLUMNS_FROM(column);

  Sum sums[ROWS][4] = {{0}};
  float scales[4] = {0};
  int zeros[4];
  for (Index first = p.k_begin + slice * 16; first < p.k_end; first += SLICES * 16) {
    uint codes[16 / CODES_A_WORD][4];
    UNROLLED for (int w = 0; w < 16 / CODES_A_WORD; ++w) {
      load_codes(codes[w], &columns, first / CODES_A_WORD + w);
    }
    load_scales(scales, &columns, GROUP_OF(first));
    load_zeros(zeros, &columns, GROUP_OF(first));
    UNROLLED for (int w = 0; w < 16 / CODES_A_WORD; ++w) {
      Term weights[CODES_A_WORD][4];
      UNROLLED for (int l = 0; l < CODES_A_WORD; ++l) {
        UNROLLED for (int j = 0; j < 4; ++j) {
#ifdef LOWEST_CODE
          weights[l][j] = (int)code_of(codes[w][j], l) - zeros[j];
#else
          weights[l][j] = (rounded_code(codes[w][j], l) - (ROUNDER + zeros[j])) * scales[j];
#endif
        }
      }
      const Index at = first + w * CODES_A_WORD;
      UNROLLED for (int i = 0; i < ROWS; ++i) {
        Term terms[CODES_A_WORD];
        load_terms(terms, p.a + min(row + i, m - 1) * a_pitch + at, k - at, a_zero);
        UNROLLED for (int l = 0; l < CODES_A_WORD; ++l) {
          UNROLLED for (int j = 0; j < 4; ++j) sums[i][j] += terms[l] * weights[l][j];
        }
      }
    }
  }

  UNROLLED for (int i = 0; i < ROWS; ++i) {
#if SLICES > 1
    UNROLLED for (int j = 0; j < 4; ++j) board[j * GROUP + id] = sums[i][j];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int other = 1; other < SLICES && slice == 0; ++other) {
      UNROLLED for (int j = 0; j < 4; ++j) sums[i][j] += board[j * GROUP + id + other * ACROSS];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    float reals[4];
    UNROLLED for (int j = 0; j < 4; ++j) {
      reals[j] = sums[i][j];
#ifdef LOWEST_CODE
      reals[j] = reals[j] * a_scale * scales[j];
#endif
    }
    if (slice == 0) store_sums(&p, row + i, column, reals, 4);
  }
  finish_tile(&p, arrivals, (__local uint*)board);
}
