// Matmul by quantised weights for Hopper, with an A of f16, bf16 or 8-bit integers. The copy engine
// fills a ring with slices of A and of the panels, and codes are unpacked in registers.
//
// Only a multiply's first operand can come from registers, so the product is turned round: B's
// columns are the instruction's 64 rows, and A's rows are its width. A warpgroup has two such
// blocks, and a lane four neighbouring columns. It unpacks half a round while the tensor cores
// multiply the half before.

// A round is 128 bytes of a row of A, and four multiplies a block.
#define ROUND_DEPTH (128 / FACTOR_BYTES)
#define ROUNDS (BK / ROUND_DEPTH)

// A stage has each round's rows of A, then the panels' words, their scales and their zeros.
#define PANEL_BYTES (BK / CODES_A_WORD * 64)
#define CODES_AT (ROUNDS * BM * 128)
#define SCALES_AT (CODES_AT + BN / 16 * PANEL_BYTES)
#define ZEROS_AT (SCALES_AT + BN * 2 * SLICE_GROUPS)
#define FILLED_BYTES (ZEROS_AT + HAS_ZEROS * BN * SLICE_GROUPS)
#define STAGE_BYTES (CEIL_DIV(FILLED_BYTES, 1024) * 1024)

#define CODES_CORNER(at) CORNER(0, (int)(at) / CODES_A_WORD / 2, (int)p.column / 16, 0)
#define TABLE_CORNER(at, bytes) CORNER((int)GROUP_OF(at) * bytes, (int)p.column / 16, 0, 0)

// The first operands of half a round's multiplies, by step and block.
INLINE void unpack_half(uint weights[2][2][4], __local const uchar* stage, const int panel,
                        const int four, const int part, const int zero_offset) {
  const int quarter = get_local_id(0) % 4;
  UNROLLED for (int step = 0; step < 2; ++step) {
    const int l = (2 * part + step) * ROUND_DEPTH / 4;
    uint codes[2][4];
    UNROLLED for (int i = 0; i < 2; ++i) {
#ifdef LOWEST_CODE
      const int place =
          swizzled((l / 4 % 16 + 4 * i + quarter) * 64 + four * 16, 128) + l / 64 * 1024;
#else
      const int place =
          ((l + 8 * i) / CODES_A_WORD + (BITS == 8 ? quarter / 2 : 0)) * 64 + four * 16;
#endif
      vstore4(*(__local const uint4*)(stage + CODES_AT + panel * PANEL_BYTES + place), 0, codes[i]);
    }
#ifdef LOWEST_CODE
    UNROLLED for (int j = 0; j < 8; ++j)
      weights[step][j / 4][j % 4] = codes[j / 2 % 2][j / 4 * 2 + j % 2] ^ 0x80808080;
#else
    const int entry = (panel * SLICE_GROUPS + l * SLICE_GROUPS / BK) * 16 + four * 4;
    const Table table = load_table(stage + SCALES_AT + 2 * entry, stage + ZEROS_AT + entry);
    UNROLLED for (int j = 0; j < 4; ++j) {
      // This lane's two codes of the first word go to bytes 0 and 2, and of the second to 1 and 3.
      const uint both = pick_bytes(codes[0][j], codes[1][j], 0x5140 + quarter % 2 * 0x2222) >>
                        (BITS == 4 ? quarter / 2 * 4 : 0);
      UNROLLED for (int i = 0; i < 2; ++i)
        weights[step][j / 2][j % 2 + 2 * i] = decode_pair(both, i, 2, table, j, zero_offset);
    }
#endif
  }
}

KERNEL(GROUP) matmul(MATMUL_PARAMETERS, WEIGHT_PARAMETERS, MAPS_PARAMETER) {
  LOCAL_POOL(uchar, ring, 1024);
  LOCAL ulong gates[2 * STAGES];
  const uint filled = SHARED_ADDRESS(gates), emptied = filled + 8 * STAGES;
  LET_NEXT_START();
  Product p = WHOLE_BATCH;
  select_tile(&p, &batch, k, k_each);
  const int warp = warp_index(), line = get_local_id(0) % 32 / 4, quarter = get_local_id(0) % 4;
  const int row = p.row + (BATCH_DIMS ? (p.a - a) / k : 0);  // of the whole of A
  // Lanes that read together then use different banks.
  const int panel = 2 * warp + line / 4, four = line % 2 * 2 + line / 2 % 2;

#define FILL(stage, at)                                                                           \
  {                                                                                               \
    const uint to = SHARED_ADDRESS(ring) + (stage) * STAGE_BYTES, gate = filled + 8 * (stage);    \
    arrive_expecting(gate, FILLED_BYTES);                                                         \
    load_box(to + CODES_AT, MAP(1), CODES_CORNER(at), gate);                                      \
    UNROLLED for (int r = 0; r < ROUNDS; ++r)                                                     \
      load_box(to + r * BM * 128, MAP(0), CORNER((int)(at) * FACTOR_BYTES + r * 128, row, 0, 0),  \
               gate);                                                                             \
    if (MAPS > 2) load_box(to + SCALES_AT, MAP(2), TABLE_CORNER(at, 32), gate);                   \
    if (MAPS > 3) load_box(to + ZEROS_AT, MAP(3), TABLE_CORNER(at, 16), gate);                    \
  }

  if (warp == 0 && elected()) {
    UNROLLED for (int i = 0; i < MAPS; ++i) OPEN_MAP(i);
    UNROLLED for (int i = 0; i < STAGES; ++i) {
      start_barrier(filled + 8 * i, 1);
      start_barrier(emptied + 8 * i, GROUP / 32);
    }
    PUBLISH_BARRIERS();
    for (int i = 0; OVERLAPS && i < STAGES && p.k_begin + i * BK < p.k_end; ++i)
      prefetch_box(MAP(1), CODES_CORNER(p.k_begin + i * BK));
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  AWAIT_EARLIER();
  if (warp == 0 && elected()) {
#pragma unroll 1
    for (int i = 0; i < STAGES && p.k_begin + i * BK < p.k_end; ++i) FILL(i, p.k_begin + i * BK);
  }

  Sum sums[2][BM / 2];
  uint weights[2][2][2][4] = {{{{0}}}};
  Cursor now = {0, 0}, before = now;
#pragma unroll 1
  for (Index at = p.k_begin; at < p.k_end; at += BK) {
    await_phase(filled + 8 * now.stage, now.parity);
    __local const uchar* stage = ring + now.stage * STAGE_BYTES;
    UNROLLED for (int part = 0; part < 2 * ROUNDS; ++part) {
      AWAIT_MULTIPLIES(1);
      UNROLLED for (int i = 0; i < 4; ++i) PIN("+r", weights[part % 2][i / 2][i % 2], 4);
      if (part == 1 && at > p.k_begin && get_local_id(0) % 32 == 0)
        arrive(emptied + 8 * before.stage);
      unpack_half(weights[part % 2], stage, panel, four, part, zero_offset);
      const ulong rows = describe_operand(SHARED_ADDRESS(stage) + part / 2 * BM * 128, 16);
      UNROLLED for (int i = 0; i < 4; ++i) PIN("+r", weights[part % 2][i / 2][i % 2], 4);
      START_MULTIPLIES();
      UNROLLED for (int i = 0; i < 4; ++i) {
        MULTIPLY(sums[i % 2], weights[part % 2][i / 2][i % 2], rows + part % 2 * 4 + i / 2 * 2,
                 at > p.k_begin || part > 0 || i > 1);
      }
      COMMIT_MULTIPLIES();
    }
    if (warp == 0 && at > p.k_begin && at + (STAGES - 1) * BK < p.k_end) {
      await_phase(emptied + 8 * before.stage, before.parity);
      if (elected()) FILL(before.stage, at + (STAGES - 1) * BK);
    }
    before = now;
    advance(&now, STAGES);
  }
  AWAIT_MULTIPLIES(0);
  UNROLLED for (int i = 0; i < 2; ++i) PIN(SUM_OPERAND, sums[i], BM / 2);

  const Index column = p.column + panel * 16 + four * 4;
#ifdef LOWEST_CODE
  const Columns own = COLUMNS_FROM(column);
  float scales[4];
  uint excess[4];
  load_scales(scales, &own, 0);
  UNROLLED for (int j = 0; j < 4; ++j) excess[j] = (uint)a_zero * own.totals[j];
#endif
  UNROLLED for (int i = 0; i < BM / 4; ++i) {
    float reals[4];
    UNROLLED for (int j = 0; j < 4; ++j) {
      const Sum sum = sums[j / 2][i / 2 * 4 + j % 2 * 2 + i % 2];
#ifdef LOWEST_CODE
      reals[j] = (int)(sum - excess[j]) * a_scale * scales[j];
#else
      reals[j] = sum;
#endif
    }
    store_sums(&p, p.row + i / 2 * 8 + quarter * 2 + i % 2, column, reals, 4);
  }
  finish_tile(&p, arrivals, (__local uint*)ring);
}
