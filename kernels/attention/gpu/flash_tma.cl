// Attention for Hopper. A work group stays on its compute unit and takes tile after tile of one
// head's queries. One item, the producer, has the copy engine load Q and fill a ring of K's blocks
// and one of V's. Each of the other warpgroups has 64 of the tile's rows.
//
// A warpgroup starts the products of the next block of K and of the last block of V together, and
// works out the softmax of the first while the second runs. If ORDERED, the warpgroups also start
// theirs in turn, so that the tensor cores always have one's work.

#define WARPGROUPS (ROWS / 64)
#define COLUMNS (CEIL_DIV(VALUE_DEPTH, 16) * 16)

// Each operand is in panels of 64 columns, whose rows are 128 bytes.
#define PANELS(depth) CEIL_DIV(depth, 64)
#define Q_BYTES (PANELS(DEPTH) * ROWS * 128)
#define K_BYTES (PANELS(DEPTH) * KEYS * 128)
#define V_BYTES (PANELS(VALUE_DEPTH) * KEYS * 128)

// A ring of `stages` blocks. Each has a barrier for when it is filled, and then one for emptied.
typedef struct {
  uint blocks, gates;
  Cursor at;
} Ring;

INLINE void fill(Ring* ring, const int stages, const int rows, const int depth, const ulong map,
                 const int row, const int head, const int b) {
  const uint gate = ring->gates + 16 * ring->at.stage, bytes = PANELS(depth) * rows * 128;
  await_phase(gate + 8, ring->at.parity ^ 1);
  arrive_expecting(gate, bytes);
  UNROLLED for (int i = 0; i < PANELS(depth); ++i)
    load_box(ring->blocks + ring->at.stage * bytes + i * rows * 128, map,
             CORNER(i * 128, row, head, b), gate);
  advance(&ring->at, stages);
}

// Returns the block's address.
INLINE uint await_block(const Ring* ring, const uint bytes) {
  await_phase(ring->gates + 16 * ring->at.stage, ring->at.parity);
  return ring->blocks + ring->at.stage * bytes;
}

INLINE void release(Ring* ring, const int stages) {
  if (get_local_id(0) % 32 == 0) arrive(ring->gates + 16 * ring->at.stage + 8);
  advance(&ring->at, stages);
}

typedef struct {
  int b, head, first_row, length, blocks;
} Work;

// Under the causal rule, a head's tiles may go in pairs from its two ends, which are alike in work.
// Returns false for the second of a pair that has only one.
INLINE bool find_work(Work* w, const uint item, const int second, const Sizes* sizes,
                      __global const int* lengths) {
  const uint tiles = CEIL_DIV((uint)sizes->queries, ROWS),
      each = PAIRS ? CEIL_DIV(tiles, 2) : tiles;
  const uint inside = item % each, tile = second ? inside : tiles - 1 - inside;
  w->b = item / each / (uint)sizes->heads;
  w->head = item / each % (uint)sizes->heads;
  w->first_row = tile * ROWS;
  w->length = HAS_LENGTHS ? lengths[w->b] : (int)sizes->keys;
  const int last = min(w->first_row + ROWS, (int)sizes->queries) - 1;
  w->blocks = CEIL_DIV((uint)end_of_keys(sizes, last, w->length), KEYS);
  return !second || 2 * inside + 1 < tiles;
}

#define EACH_WORK(w)                                                                              \
  for (uint turn = get_group_id(0) * (1 + PAIRS); turn / (1 + PAIRS) < items;                     \
       turn += PAIRS && turn % 2 == 0 ? 1 : (uint)get_num_groups(0) * (1 + PAIRS) - PAIRS)        \
    if (find_work(&w, turn / (1 + PAIRS), turn % (1 + PAIRS), &sizes, lengths))

INLINE void start_scores(float* scores, const uint queries, const uint keys) {
  const ulong a = describe_operand(queries, 16), b = describe_operand(keys, 16);
  START_MULTIPLIES();
  UNROLLED for (int l = 0; l < CEIL_DIV(DEPTH, 16); ++l)
    SCORE(scores, a + l / 4 * ROWS * 8 + l % 4 * 2, b + l / 4 * KEYS * 8 + l % 4 * 2, l > 0);
  COMMIT_MULTIPLIES();
}

INLINE void start_sums(float* sums, const uint* weights, const uint values) {
  const ulong b = describe_operand(values, KEYS * 128);
  START_MULTIPLIES();
  UNROLLED for (int j = 0; j < KEYS / 16; ++j) MIX(sums, weights + 4 * j, b + j * 128, 1);
  COMMIT_MULTIPLIES();
}

// A weight of zero does not hide a NaN, so values past a batch's length must go.
INLINE void clear_values(const uint values, const int kept, const int warpgroup) {
  for (int i = kept * 8 + get_local_id(0) % 128; i < KEYS * 8; i += 128) {
    UNROLLED for (int panel = 0; panel < PANELS(VALUE_DEPTH); ++panel)
      asm volatile("st.shared.v4.u32 [%0], {%1,%1,%1,%1};" ::"r"(values +
          (panel * KEYS * 8 + i) * 16), "r"(0) : "memory");
  }
  PUBLISH_WRITES();
  asm volatile("bar.sync %0, 128;" ::"r"(5 + warpgroup) : "memory");
}

// Through the warp's own slabs of 16 x 64.
INLINE void store_rows(const float* sums, const Softmax* softmax, const ulong map, const uint slabs,
                       const Work* w, const int row) {
  const uint lane = get_local_id(0) % 32;
  float factors[2];
  UNROLLED for (int r = 0; r < 2; ++r) {
    const float total = total_of_row(softmax, r);
    factors[r] = total == 0 ? 0 : 1 / total;
  }
  UNROLLED for (int panel = 0; panel < PANELS(VALUE_DEPTH); ++panel) {
    const uint slab = slabs + panel % SLABS * 2048;
    AWAIT_STORES(SLABS - 1);
    SYNC_LANES();
    UNROLLED for (int column = 0; column < 64 && panel * 64 + column < COLUMNS; column += 16) {
      float values[8];
      uint words[4];
      UNROLLED for (int i = 0; i < 8; ++i)
        values[i] = sums[panel * 32 + column / 2 + i] * factors[i / 2 % 2];
      pack_weights(words, values, 16);
      store_pieces(slab + (swizzled(lane % 16 * 128 + lane / 16 * 16, 128) ^ 2 * column), words);
    }
    PUBLISH_WRITES();
    SYNC_LANES();
    if (elected()) store_box(map, CORNER(panel * 128, row, w->head, w->b), slab);
  }
}

#define AWAIT_TURN() if (ORDERED) asm volatile("bar.sync %0, 256;" ::"r"(1 + warpgroup) : "memory")
#define PASS_TURN() \
  if (ORDERED) \
    asm volatile("bar.arrive %0, 256;" ::"r"(1 + (warpgroup + 1) % WARPGROUPS) : "memory")

SOLE_KERNEL(GROUP) attend(ATTENTION_PARAMETERS, uint items, MAPS_PARAMETER) {
  LOCAL_POOL(uchar, pool, 1024);
  LOCAL ulong gates[2 * (Q_STAGES + 2 * STAGES)];
  Ring queries = {SHARED_ADDRESS(pool), SHARED_ADDRESS(gates), {0, 0}};
  Ring keys = {queries.blocks + Q_STAGES * Q_BYTES, queries.gates + 16 * Q_STAGES, {0, 0}};
  Ring values = {keys.blocks + STAGES * K_BYTES, keys.gates + 16 * STAGES, {0, 0}};
  const int warp = warp_index(), warpgroup = warp / 4;
  LET_NEXT_START();
  if (elected()) {
    UNROLLED for (int i = 0; i < MAPS; ++i) {
      if ((i < 3) == (warpgroup == WARPGROUPS)) OPEN_MAP(i);
    }
    UNROLLED for (int i = 0; i < 2 * (Q_STAGES + 2 * STAGES) && warp == 0; ++i)
      start_barrier(queries.gates + 8 * i, i % 2 ? 4 * WARPGROUPS : 1);
    PUBLISH_BARRIERS();
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  AWAIT_EARLIER();

  Work w;
  if (warpgroup == WARPGROUPS) {
    if (WARPGROUPS > 1) KEEP_REGISTERS(WARPGROUPS == 3 ? 32 : 40);
    if (warp % 4 > 0 || !elected()) return;
    EACH_WORK(w) {
      const int key_head = (uint)w.head / (uint)sizes.group;
      if (w.blocks > 0) fill(&queries, Q_STAGES, ROWS, DEPTH, MAP(0), w.first_row, w.head, w.b);
#pragma unroll 1
      for (int i = 0; i <= w.blocks; ++i) {
        if (i < w.blocks) fill(&keys, STAGES, KEYS, DEPTH, MAP(1), i * KEYS, key_head, w.b);
        if (i > 0) fill(&values, STAGES, KEYS, VALUE_DEPTH, MAP(2), (i - 1) * KEYS, key_head, w.b);
      }
    }
  } else {
    if (WARPGROUPS > 1) TAKE_REGISTERS(WARPGROUPS == 3 ? 160 : 232);
    if (warpgroup == WARPGROUPS - 1) PASS_TURN();
    EACH_WORK(w) {
      const int first_row = w.first_row + warp * 16;
      const int least_end = end_of_keys(&sizes, first_row, w.length);
      Row rows[2];
      UNROLLED for (int r = 0; r < 2; ++r)
        rows[r] = row_at(&sizes, mask, w.b, w.head, first_row + get_local_id(0) % 32 / 4 + 8 * r,
                         w.length);
      Softmax softmax = EMPTY_SOFTMAX;
      float sums[COLUMNS / 2] = {0};
      if (w.blocks > 0) {
        float scores[KEYS / 2], shrinks[2];
        uint weights[KEYS / 4];
        const uint own_queries = await_block(&queries, Q_BYTES) + warpgroup * 64 * 128;
        const uint first_keys = await_block(&keys, K_BYTES);
        AWAIT_TURN();
        start_scores(scores, own_queries, first_keys);
        PASS_TURN();
        AWAIT_MULTIPLIES(0);
        PIN("+f", scores, KEYS / 2);
        release(&keys, STAGES);
        weigh(scores, shrinks, &softmax, KEYS, 0, KEYS > least_end, &sizes, rows, scale);
        pack_weights(weights, scores, KEYS);
#pragma unroll 1
        for (int first = KEYS; first < w.blocks * KEYS; first += KEYS) {
          const uint next_keys = await_block(&keys, K_BYTES);
          PIN("+f", sums, COLUMNS / 2);
          PIN("+r", weights, KEYS / 4);
          AWAIT_TURN();
          start_scores(scores, own_queries, next_keys);
          start_sums(sums, weights, await_block(&values, V_BYTES));
          PASS_TURN();
          AWAIT_MULTIPLIES(1);
          PIN("+f", scores, KEYS / 2);
          release(&keys, STAGES);
          weigh(scores, shrinks, &softmax, KEYS, first, first + KEYS > least_end, &sizes, rows,
                scale);
          PIN("+f", scores, KEYS / 2);
          AWAIT_MULTIPLIES(0);
          PIN("+f", sums, COLUMNS / 2);
          PIN("+r", weights, KEYS / 4);
          release(&values, STAGES);
          shrink_sums(sums, COLUMNS, shrinks);
          pack_weights(weights, scores, KEYS);
        }
        release(&queries, Q_STAGES);
        const uint last_values = await_block(&values, V_BYTES);
        const int kept = w.length - (w.blocks - 1) * KEYS;
        if (HAS_LENGTHS && kept < KEYS) clear_values(last_values, kept, warpgroup);
        PIN("+f", sums, COLUMNS / 2);
        PIN("+r", weights, KEYS / 4);
        start_sums(sums, weights, last_values);
        AWAIT_MULTIPLIES(0);
        PIN("+f", sums, COLUMNS / 2);
        release(&values, STAGES);
      }
      store_rows(sums, &softmax, MAP(3), values.blocks + STAGES * V_BYTES + warp * SLABS * 2048, &w,
                 first_row);
    }
    if (elected()) AWAIT_STORES(0);
  }
}
