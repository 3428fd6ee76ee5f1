// Attention for any device. Q, and in turn a block of K and of V, lie in local memory as floats.
// ACROSS items share HELD rows. Each scores every ACROSS-th key of a block, and then sums every
// ACROSS-th column of its values.

#define SCORED (KEYS / ACROSS)
#define SUMMED CEIL_DIV(VALUE_DEPTH, ACROSS)

// Odd, so that rows start in different banks.
#define QUERY_PITCH (DEPTH | 1)
#define BLOCK_PITCH (GREATER(DEPTH, SUMMED * ACROSS) | 1)
#define WEIGHT_PITCH (KEYS + 1)

// Keys from `end` on become zeros.
INLINE void load_block(__local float* block, __global const Element* from, const long stride,
                       const int depth, const int first, const int end) {
  for (int i = get_local_id(0); i < KEYS * depth; i += GROUP) {
    const int key = first + i / depth;
    block[i / depth * BLOCK_PITCH + i % depth] =
        key < end ? load_one(from + key * stride + i % depth) : 0;
  }
}

KERNEL(GROUP) attend(ATTENTION_PARAMETERS) {
  LOCAL_POOL(float, queries, 16);
  __local float* const block = queries + ROWS * QUERY_PITCH;
  __local float* const weights = block + KEYS * BLOCK_PITCH;
  __local float* const item_tops = weights + ROWS * WEIGHT_PITCH;
  LET_NEXT_START();
  AWAIT_EARLIER();
  const Tile t = tile_of_group(&sizes, lengths);
  const int across = get_local_id(0) % ACROSS, first = get_local_id(0) / ACROSS * HELD;
  k += OFFSET_OF(sizes.k, t.b, t.key_head, 0);
  v += OFFSET_OF(sizes.v, t.b, t.key_head, 0);

  Row rows[HELD];
  float sums[HELD][SUMMED] = {{0}}, tops[HELD], totals[HELD] = {0};
  UNROLLED for (int i = 0; i < HELD; ++i) {
    rows[i] = row_of_tile(&sizes, mask, &t, first + i);
    tops[i] = -INFINITY;
    __global const Element* from = q + OFFSET_OF(sizes.q, t.b, rows[i].head, rows[i].query);
    for (int l = across; l < DEPTH; l += ACROSS)
      queries[(first + i) * QUERY_PITCH + l] = load_one(from + l);
  }

  for (int key = t.begin; key < t.end; key += KEYS) {
    load_block(block, k, sizes.k.row, DEPTH, key, t.end);
    barrier(CLK_LOCAL_MEM_FENCE);
    float scores[HELD][SCORED] = {{0}};
    for (int l = 0; l < DEPTH; ++l) {
      UNROLLED for (int i = 0; i < HELD * SCORED; ++i) {
        scores[i / SCORED][i % SCORED] += queries[(first + i / SCORED) * QUERY_PITCH + l] *
                                          block[(i % SCORED * ACROSS + across) * BLOCK_PITCH + l];
      }
    }
    UNROLLED for (int i = 0; i < HELD; ++i) {
      float top = tops[i];
      UNROLLED for (int j = 0; j < SCORED; ++j) {
        scores[i][j] = masked(scale * scores[i][j], &sizes, rows + i, key + j * ACROSS + across);
        top = fmax(top, scores[i][j]);
      }
      item_tops[(first + i) * ACROSS + across] = top;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    load_block(block, v, sizes.v.row, VALUE_DEPTH, key, t.end);
    UNROLLED for (int i = 0; i < HELD; ++i) {
      float top = tops[i];
      for (int j = 0; j < ACROSS; ++j) top = fmax(top, item_tops[(first + i) * ACROSS + j]);
      const float shrink = exp(tops[i] - base_of(top));
      tops[i] = top;
      totals[i] *= shrink;
      UNROLLED for (int j = 0; j < SUMMED; ++j) sums[i][j] *= shrink;
      UNROLLED for (int j = 0; j < SCORED; ++j)
        weights[(first + i) * WEIGHT_PITCH + j * ACROSS + across] =
            exp(scores[i][j] - base_of(top));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int l = 0; l < KEYS; ++l) {
      UNROLLED for (int i = 0; i < HELD; ++i) {
        const float weight = weights[(first + i) * WEIGHT_PITCH + l];
        totals[i] += weight;
        UNROLLED for (int j = 0; j < SUMMED; ++j)
          sums[i][j] += weight * block[l * BLOCK_PITCH + j * ACROSS + across];
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  UNROLLED for (int i = 0; i < HELD * SUMMED; ++i) {
    const int row = i / SUMMED, column = i % SUMMED * ACROSS + across;
    if (first + row < t.rows && column < VALUE_DEPTH)
      store_sum(&sizes, y, partials, &t, rows + row, column, sums[row][i % SUMMED], tops[row],
                totals[row]);
  }
}
