// Matmul by quantised weights on mma.sync, for an A of f16, bf16 or 8-bit integers. Slices of A and
// of the panels pass through a ring in local memory, and codes are unpacked in registers.
//
// B's columns are the instruction's 16 rows, and A's rows are its 8 columns. A sum does not care in
// which order K comes, so in each round a lane takes 16 bytes of a row of A as they lie, and the
// codes that they meet in four columns. A warp has all the tile's rows and WN of its columns.
// WARPS_K warps share each such part, taking its rounds in turn.

#define LANE_DEPTH (16 / FACTOR_BYTES)
#define LANE_WORDS (LANE_DEPTH / CODES_A_WORD)
#define ROUNDS (BK / LANE_DEPTH / 4)

// A stage has A's rows, and then for each panel its words, scales and zeros. The spare 64 bytes of
// a row keep two rows in different banks.
#define ROW_BYTES (BK * FACTOR_BYTES + 64)
#define WORDS_BYTES (BK / CODES_A_WORD * 64)
#define PANEL_BYTES (WORDS_BYTES + SLICE_GROUPS * 48)
#define STAGE_BYTES (BM * ROW_BYTES + BN / 16 * PANEL_BYTES)

// Where four columns of a word lie. The words that lanes read together are in different banks.
INLINE int place_of(const int word, const int four) {
  const int quarter = word / LANE_WORDS % 4;
  const int row = word / (4 * LANE_WORDS) * 4 * LANE_WORDS + word % LANE_WORDS * 4 + quarter;
  return row * 64 + (four ^ (quarter & 2)) * 16;
}

// `i` takes this item's share of [0, count).
#define EACH_PIECE(i, count)                                                  \
  UNROLLED for (int i##0 = 0, i = get_local_id(0); i##0 < (count); i##0 += GROUP, i += GROUP) \
      if (i##0 + GROUP <= (count) || i < (count))

// `first` has the tile's first column. What lies past K, or past the last panel, becomes zeros.
INLINE void copy_stage(__local uchar* stage, const Product* p, const Columns* first, const Index at,
                       const Index k, const Index panels, const Index words, const Index groups) {
  if (at >= p->k_end) return;
  EACH_PIECE(i, BM * ROUNDS * 4) {
    const int row = i / (ROUNDS * 4), l = i % (ROUNDS * 4) * LANE_DEPTH;
    copy_async(stage + row * ROW_BYTES + l * FACTOR_BYTES, p->a + (p->row + row) * k + at + l,
               p->row + row < p->m && at + l < k);
  }
  stage += BM * ROW_BYTES;
  const Index left = panels - p->column / 16;
  EACH_PIECE(i, BN / 16 * WORDS_BYTES / 16) {
    const int panel = i / (WORDS_BYTES / 16), inside = i % (WORDS_BYTES / 16) / 4;
    const Index word = at / CODES_A_WORD + inside;
    copy_async(stage + panel * PANEL_BYTES + place_of(inside, i % 4),
               first->codes + (panel * words + word) * 16 + i % 4 * 4,
               panel < left && word < words);
  }
#if SLICE_GROUPS
  EACH_PIECE(i, BN / 16 * SLICE_GROUPS * 3) {
    const int panel = i / (SLICE_GROUPS * 3), inside = i % (SLICE_GROUPS * 3), part = inside % 3;
    const Index group = GROUP_OF(at) + inside / 3, entry = (panel * groups + group) * 16;
    __global const uchar* scales = (__global const uchar*)(first->scales + entry) + part * 16;
    copy_async(stage + panel * PANEL_BYTES + WORDS_BYTES + inside * 16,
               part < 2 ? scales : first->zeros + entry,
               panel < left && group < groups && (part < 2 || HAS_ZEROS));
  }
#endif
}

// For each of a lane's four columns, the four words that meet its 16 bytes of A.
INLINE void unpack_round(uint weights[4][4], __local const uchar* panel, const int run,
                         const int four, const int zero_offset) {
  uint codes[LANE_WORDS][4];
  UNROLLED for (int w = 0; w < LANE_WORDS; ++w) {
    vstore4(*(__local const uint4*)(panel + place_of(run * LANE_WORDS + w, four)), 0, codes[w]);
  }
#ifdef LOWEST_CODE
  // Whole bytes become signed, since most then have no zero to take away.
  UNROLLED for (int j = 0; j < 4; ++j) {
    UNROLLED for (int i = 0; i < 4; ++i) {
      weights[j][i] = BITS == 8 ? codes[i % LANE_WORDS][j] ^ 0x80808080
                                : codes[i / 2][j] >> i % 2 * 4 & 0x0f0f0f0f;
    }
  }
#else
  __local const uchar* entry = panel + WORDS_BYTES + run * SLICE_GROUPS / (4 * ROUNDS) * 48;
  decode_eight(weights, codes, load_table(entry + four * 8, entry + 32 + four * 4), zero_offset);
#endif
}

KERNEL(GROUP) matmul(MATMUL_PARAMETERS, WEIGHT_PARAMETERS) {
  LOCAL_POOL(uchar, ring, 128);
  DECLARE_PRODUCT(p);
  const int id = get_local_id(0), line = id % 32 / 4, quarter = id % 4;
  const int turn = id / 32 % WARPS_K, column = id / 32 / WARPS_K * WN + 4 * line;
  const Columns first = COLUMNS_FROM(p.column);
#pragma unroll 1
  for (int i = 0; i < STAGES - 1; ++i) {
    copy_stage(ring + i * STAGE_BYTES, &p, &first, p.k_begin + i * BK, k, panels, words, groups);
    COMMIT_COPIES();
  }

  // Each eight are two columns of two rows, then the next two columns.
  Sum sums[BM / 8][WN / 32][8] = {{{0}}};
#ifdef LOWEST_CODE
  const int shift = BITS == 8 ? 128 : 0;
  const uint ones[2] = {0x01010101, 0x01010101};
  int row_sums[BM / 8][4] = {{0}};
#endif
  int reading = 0;
#pragma unroll 1
  for (Index at = p.k_begin; at < p.k_end; at += BK) {
    AWAIT_COPIES(STAGES - 2);
    barrier(CLK_LOCAL_MEM_FENCE);
    copy_stage(ring + (reading ? reading - 1 : STAGES - 1) * STAGE_BYTES, &p, &first,
               at + (STAGES - 1) * BK, k, panels, words, groups);
    COMMIT_COPIES();
    __local const uchar* stage = ring + reading * STAGE_BYTES;
    UNROLLED for (int round = 0; round < ROUNDS; round += WARPS_K) {
      const int run = (round + turn) * 4 + quarter;
      uint weights[WN / 32][4][4];
      UNROLLED for (int j = 0; j < WN / 32; ++j) {
        unpack_round(weights[j], stage + BM * ROW_BYTES + (column / 16 + 2 * j) * PANEL_BYTES, run,
                     line % 4, zero_offset);
      }
      UNROLLED for (int i = 0; i < BM / 8; ++i) {
        uint x[4];
        vstore4(*(__local const uint4*)(stage + (i * 8 + line) * ROW_BYTES + run * 16), 0, x);
        UNROLLED for (int w = 0; w < 4; w += 2) {
          UNROLLED for (int j = 0; j < WN / 16; ++j) {
            MULTIPLY(sums[i][j / 2] + j % 2 * 4, weights[j / 2][j % 2 * 2] + w,
                     weights[j / 2][j % 2 * 2 + 1] + w, x + w);
          }
#ifdef LOWEST_CODE
          if (HAS_ZEROS || zero_offset != shift) MULTIPLY(row_sums[i], ones, ones, x + w);
#endif
        }
      }
    }
    reading = reading == STAGES - 1 ? 0 : reading + 1;
  }

  __local Sum* board = (__local Sum*)ring;
  UNROLLED for (int j = 0; j < WN / 32; ++j) {
#ifdef LOWEST_CODE
    const Columns own = COLUMNS_FROM(p.column + column + 32 * j);
    float scales[4];
    int zeros[4];
    load_scales(scales, &own, 0);
    load_zeros(zeros, &own, 0);
#endif
    UNROLLED for (int i = 0; i < BM / 8; ++i) {
      Sum* const eight = sums[i][j];
#ifdef LOWEST_CODE
      UNROLLED for (int e = 0; e < 8; ++e) {
        eight[e] = (uint)eight[e] - (uint)(zeros[e / 2] - shift) * row_sums[i][e % 2] -
                   (turn == 0 ? (uint)a_zero * own.totals[e / 2] : 0);
      }
#endif
#if WARPS_K > 1
      barrier(CLK_LOCAL_MEM_FENCE);
      UNROLLED for (int e = 0; e < 8; ++e) board[e * GROUP + id] = eight[e];
      barrier(CLK_LOCAL_MEM_FENCE);
      for (int other = 1; other < WARPS_K && turn == 0; ++other) {
        UNROLLED for (int e = 0; e < 8; ++e) eight[e] += board[e * GROUP + id + 32 * other];
      }
#endif
      UNROLLED for (int row = 0; row < 2; ++row) {
        float reals[4];
        UNROLLED for (int c = 0; c < 4; ++c) {
          reals[c] = eight[2 * c + row];
#ifdef LOWEST_CODE
          reals[c] = reals[c] * a_scale * scales[c];
#endif
        }
        if (turn == 0)
          store_sums(&p, p.row + i * 8 + quarter * 2 + row, p.column + column + 32 * j, reals, 4);
      }
    }
  }
  finish_tile(&p, arrivals, (__local uint*)ring);
}
