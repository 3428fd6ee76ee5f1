// Matmul of up to 16 rows of f16 or bf16 by quantised weights, as when a language model decodes.
// The panels are read once, straight into registers; A comes from the cache.
//
// In a step, a lane takes 8 values of k in four neighbouring columns, so a warp takes 32 in 32
// columns. A batch is UNROLL steps, and the group's warps take batches in turn.

#define GROUP_STEPS (UNROLL / LESSER(SLICE_GROUPS, UNROLL))

typedef struct {
  uint codes[UNROLL][BN / 32][BITS / 4][4];
  uint x[UNROLL][BM / 8][4];
  Table tables[UNROLL / GROUP_STEPS][BN / 32];
} Loads;

// `at` is this lane's first k.
INLINE void load_batch(Loads* loads, const Columns* columns, __global const Element** rows,
                       const Index at, const Index end) {
  UNROLLED for (int u = 0; u < UNROLL; ++u) {
    UNROLLED for (int j = 0; j < BN / 32; ++j) {
      UNROLLED for (int w = 0; w < BITS / 4; ++w) {
        load_four(loads->codes[u][j][w],
                  columns[j].codes + at * (16 / CODES_A_WORD) + (u * BITS + w) * 16,
                  at + u * 32 < end,
                  true);
      }
    }
  }
  UNROLLED for (int u = 0; u < UNROLL; ++u) {
    UNROLLED for (int j = 0; j < BN / 32 && u % GROUP_STEPS == 0; ++j) {
      const ulong entry = GROUP_OF((ulong)min(at + u * 32, end - 1)) * 16;
      Table* table = &loads->tables[u / GROUP_STEPS][j];
      load_words(table->scales, columns[j].scales + entry, 4);
      table->zeros = HAS_ZEROS ? *(__global const uint*)(columns[j].zeros + entry) : 0;
    }
    UNROLLED for (int i = 0; i < BM / 8; ++i)
      load_four(loads->x[u][i], rows[i] + at + u * 32, at + u * 32 < end, false);
  }
  START_ALL_LOADS();
}

INLINE void multiply_batch(float sums[BM / 8][BN / 16][4], Loads* loads, const int zero_offset) {
  UNROLLED for (int u = 0; u < UNROLL; ++u) {
    UNROLLED for (int j = 0; j < BN / 32; ++j) {
      uint weights[4][4];
      decode_eight(weights, loads->codes[u][j], loads->tables[u / GROUP_STEPS][j], zero_offset);
      UNROLLED for (int i = 0; i < BM / 2; ++i) {
        const int word = i / (BM / 4) * 2, block = i / 2 % (BM / 8), pair = i % 2;
        multiply(sums[block][2 * j + pair], weights[2 * pair] + word, weights[2 * pair + 1] + word,
                 loads->x[u][block] + word);
      }
    }
  }
}

// While the kernel before this one ends, memory would be idle. So each group has the L2 cache fetch
// the start of its panels, which is right whatever that kernel writes.
INLINE void fetch_panels_early(const Product* p, const Index panels, const Index words) {
#if OVERLAPS
  const Index panel = p->column / 16 + get_local_id(0);
  const Index most = (4 << 20) / (BN * BITS / 8) / get_num_groups(0) / 32 * 32;
  if (get_local_id(0) >= BN / 16 || panel >= panels || most == 0) return;
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(
                   (__global const uint*)p->b + (panel * (long)words +
                                                 p->k_begin / CODES_A_WORD) * 16),
               "r"((uint)min(most, p->k_end - p->k_begin) * 2 * BITS));
#endif
}

KERNEL(GROUP) matmul(MATMUL_PARAMETERS, WEIGHT_PARAMETERS) {
  LOCAL_POOL(float, board, 16);
  LET_NEXT_START();
  Product p = WHOLE_BATCH;
  select_tile(&p, &batch, k, k_each);
  fetch_panels_early(&p, panels, words);

  const int id = get_local_id(0), warp = id / 32, line = id % 32 / 4, quarter = id % 4;
  Columns columns[BN / 32];
  __global const Element* rows[BM / 8];
  UNROLLED for (int j = 0; j < BN / 32; ++j)
    columns[j] = COLUMNS_FROM(p.column + j * 32 + line * 4);
  UNROLLED for (int i = 0; i < BM / 8; ++i)
    rows[i] = (__global const Element*)p.a + min((Index)(i * 8 + line), m - 1) * k;
  AWAIT_EARLIER();
  fetch_addends(&p);

  float sums[BM / 8][BN / 16][4] = {{{0}}};
#pragma unroll 1
  for (Index first = p.k_begin + warp * BK; first < p.k_end; first += GROUP * UNROLL) {
    Loads loads;
    load_batch(&loads, columns, rows, first + quarter * 8, p.k_end);
    multiply_batch(sums, &loads, zero_offset);
  }

  UNROLLED for (int i = 0; i < BM / 4; ++i) {
    UNROLLED for (int j = 0; j < BN / 32; ++j) {
      const float *left = sums[i / 2][2 * j] + i % 2, *right = sums[i / 2][2 * j + 1] + i % 2;
      const int row = i / 2 * 8 + quarter * 2 + i % 2;
      *(__local float4*)(board + (warp * BM + row) * BN + j * 32 + line * 4) =
          LITERAL(float4)(left[0], left[2], right[0], right[2]);
    }
  }
  store_board(&p, board, arrivals);
}
