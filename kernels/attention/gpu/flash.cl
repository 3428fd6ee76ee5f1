// Attention on mma.sync. Each warp keeps 16 rows of Q in registers, and blocks of K and V pass
// through a ring in local memory. KEY_WARPS warps share those rows and divide each block's keys,
// and local memory merges their results.

#define WARP_KEYS (KEYS / KEY_WARPS)
#define STEPS CEIL_DIV(DEPTH, 16)
#define COLUMNS (CEIL_DIV(VALUE_DEPTH, 16) * 16)

// The spare 16 bytes keep eight rows in different banks.
#define K_PITCH (STEPS * 32 + 16)
#define V_PITCH (COLUMNS * 2 + 16)
#define STAGE_BYTES (KEYS * (K_PITCH + V_PITCH))
#define BOARD_PITCH (COLUMNS + 8)

// What lies past `end`, or past the depth, becomes zeros.
INLINE void copy_block(const uint to, __global const Element* from, const long stride,
                       const int depth, const int first, const int end) {
  const int runs = CEIL_DIV(depth, 16) * 2;
  from += first * stride;
  UNROLLED for (int turn = 0; turn < KEYS * runs; turn += GROUP) {
    const int id = get_local_id(0);
    const int key = GROUP % runs ? (turn + id) / runs : turn / runs + id / runs;
    const int run = (GROUP % runs ? turn + id : id) % runs;
    if (turn + GROUP > KEYS * runs && key >= KEYS) break;
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(
                     to + key * (runs * 16 + 16) + run * 16), "l"(from + key * stride + run * 8),
                 "r"(first + key < end && run * 8 < depth ? 16 : 0)
                 : "memory");
  }
}

#define LOAD_PIECES(form, r, from)                                                       \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0,%1,%2,%3}, [%4];"   \
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(from) : "memory")

// 16 x 16 by 16 x 16.
INLINE void multiply(float* sums, const uint* a, const uint* b) {
  UNROLLED for (int i = 0; i < 2; ++i, sums += 4, b += 2) {
    asm("mma.sync.aligned." MMA_FORM " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  }
}

KERNEL(GROUP) attend(ATTENTION_PARAMETERS) {
  LOCAL_POOL(uchar, ring, 128);
  // The next kernel's groups would crowd onto the compute units that this one leaves free.
  if (SPLITS > 1 || FILLS_DEVICE) LET_NEXT_START();
  AWAIT_EARLIER();
  const Tile t = tile_of_group(&sizes, lengths);
  const int warp = get_local_id(0) / 32, lane = get_local_id(0) % 32;
  const int first_row = warp / KEY_WARPS * 16, own_keys = warp % KEY_WARPS * WARP_KEYS;
  k += OFFSET_OF(sizes.k, t.b, t.key_head, 0);
  v += OFFSET_OF(sizes.v, t.b, t.key_head, 0);
#define COPY_STAGE(stage, first)                                                             \
  if ((first) < t.end) {                                                                     \
    const uint to = SHARED_ADDRESS(ring) + (stage) * STAGE_BYTES;                            \
    copy_block(to, k, sizes.k.row, DEPTH, first, t.end);                                     \
    copy_block(to + KEYS * K_PITCH, v, sizes.v.row, VALUE_DEPTH, first, t.end);              \
  }                                                                                          \
  asm volatile("cp.async.commit_group;" ::: "memory")
#pragma unroll 1
  for (int i = 0; i < STAGES - 1; ++i) {
    COPY_STAGE(i, t.begin + i * KEYS);
  }

  Row rows[2];
  uint queries[STEPS * 4];
  UNROLLED for (int r = 0; r < 2; ++r) {
    rows[r] = row_of_tile(&sizes, mask, &t, first_row + lane / 4 + 8 * r);
    __global const uint* from =
        (__global const uint*)(q + OFFSET_OF(sizes.q, t.b, rows[r].head, rows[r].query));
    UNROLLED for (int i = 0; i < 2 * STEPS; ++i)
      queries[2 * i + r] = 8 * i < DEPTH ? from[4 * i + lane % 4] : 0;
  }
  const int least_end = row_of_tile(&sizes, mask, &t, first_row).end;
  const int most_end = first_row < t.rows ? row_of_tile(&sizes, mask, &t, first_row + 15).end : 0;

  Softmax softmax = EMPTY_SOFTMAX;
  float sums[COLUMNS / 2] = {0};
  int reading = 0;
#pragma unroll 1
  for (int first = t.begin; first < t.end; first += KEYS) {
    asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
    barrier(CLK_LOCAL_MEM_FENCE);
    COPY_STAGE(reading ? reading - 1 : STAGES - 1, first + (STAGES - 1) * KEYS);
    const uint stage = SHARED_ADDRESS(ring) + reading * STAGE_BYTES;
    reading = reading == STAGES - 1 ? 0 : reading + 1;
    if (first + own_keys >= most_end) continue;

    float scores[WARP_KEYS / 2] = {0}, shrinks[2];
    uint pieces[4], weights[WARP_KEYS / 4];
    const uint keys = stage + (own_keys + lane / 16 * 8 + lane % 8) * K_PITCH + lane / 8 % 2 * 16;
    UNROLLED for (int l = 0; l < STEPS; ++l) {
      UNROLLED for (int j = 0; j < WARP_KEYS; j += 16) {
        LOAD_PIECES("", pieces, keys + j * K_PITCH + l * 32);
        multiply(scores + j / 2, queries + 4 * l, pieces);
      }
    }
    weigh(scores, shrinks, &softmax, WARP_KEYS, first + own_keys,
          first + own_keys + WARP_KEYS > least_end, &sizes, rows, scale);
    shrink_sums(sums, COLUMNS, shrinks);
    pack_weights(weights, scores, WARP_KEYS);
    const uint values = stage + KEYS * K_PITCH + (own_keys + lane % 16) * V_PITCH + lane / 16 * 16;
    UNROLLED for (int j = 0; j < WARP_KEYS; j += 16) {
      UNROLLED for (int column = 0; column < COLUMNS; column += 16) {
        LOAD_PIECES(".trans", pieces, values + j * V_PITCH + 2 * column);
        multiply(sums + column / 2, weights + j / 4, pieces);
      }
    }
  }

  // For each warp and row, the board has the sums, then the top and the total.
  __local float* const board = (__local float*)ring;
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLLED for (int r = 0; r < 2; ++r) {
    __local float2* to =
        (__local float2*)(board + (warp * 16 + lane / 4 + 8 * r) * BOARD_PITCH) + lane % 4;
    UNROLLED for (int i = 0; i < COLUMNS / 8; ++i) to[4 * i] = vload2(2 * i + r, sums);
    to[COLUMNS / 2] =
        FLOAT2(softmax.tops[r] * (SCALES_FIRST ? 1 : scale), total_of_row(&softmax, r));
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = warp; i < t.rows; i += GROUP / 32) {
    const Row row = row_of_tile(&sizes, mask, &t, i);
    __local const float* from = board + (i / 16 * KEY_WARPS * 16 + i % 16) * BOARD_PITCH;
    float top = -INFINITY, total = 0, shares[KEY_WARPS];
    UNROLLED for (int w = 0; w < KEY_WARPS; ++w)
      top = fmax(top, from[w * 16 * BOARD_PITCH + COLUMNS]);
    UNROLLED for (int w = 0; w < KEY_WARPS; ++w) {
      shares[w] = KEY_WARPS == 1 ? 1 : exp(from[w * 16 * BOARD_PITCH + COLUMNS] - base_of(top));
      total += shares[w] * from[w * 16 * BOARD_PITCH + COLUMNS + 1];
    }
    UNROLLED for (int column = 0; column < VALUE_DEPTH; column += 32) {
      if (column + lane >= VALUE_DEPTH) break;
      float sum = 0;
      UNROLLED for (int w = 0; w < KEY_WARPS; ++w)
        sum += shares[w] * from[w * 16 * BOARD_PITCH + column + lane];
      store_sum(&sizes, y, partials, &t, &row, column + lane, sum, top, total);
    }
  }
}
