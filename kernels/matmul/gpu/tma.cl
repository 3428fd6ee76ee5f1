// Matmul for Hopper, in f16 and bf16. A work group stays on its compute unit and takes tile after
// tile. One item, the producer, has the copy engine fill a ring of slices of A and B. The consumers
// are TURNS teams of TEAM warpgroups. Two teams take tiles in turn, so that one multiplies while
// the other stores. The two groups of a cluster each load half of the slice that they share.
//
// Tiles that would leave the last wave part empty are each cut along K into TAIL parts.

#define CLUSTER (CLUSTER_M * CLUSTER_N)
#define CONSUMER_WARPS (4 * TEAM * TURNS)

// A slice is 64 deep. Stored along K, it has a row of 128 bytes for each row of A or column of B.
// Otherwise it has panels of 64 such rows, one for each k.
#define A_BYTES (128 * A_LINES)
#define STAGE_BYTES (A_BYTES + 128 * B_LINES)

typedef struct {
  uint items;  // whole tiles, and then parts; a cluster's pair of tiles counts once
  uint whole, band;
} Schedule;

typedef struct {
  int product, row, column;
  int first, slices;
  int part, cut;  // which part of which tile of those that are cut; `cut` is negative for others
} Work;

// Tiles cross a band before they move along it, so that a wave shares its operands in the cache.
// They cross it at right angles to a cluster, since neighbours' loads of the same lines are merged.
INLINE Work work_of(const uint item, const Schedule schedule, const int m, const int n,
                    const int k) {
  const bool is_cut = TAIL > 1 && item >= schedule.whole;
  const uint rank = (uint)get_group_id(0) % CLUSTER, slices = CEIL_DIV(k, 64);
  const uint cut = (item - schedule.whole) / TAIL, part = (item - schedule.whole) % TAIL;
  const uint down = CEIL_DIV(m, BM * CLUSTER_M), across = CEIL_DIV(n, BN * CLUSTER_N);
  const uint index = is_cut ? schedule.whole + cut : item;
  const uint product = BATCH_DIMS ? index / (down * across) : 0;
  const uint tile = index - product * down * across;
  const uint length = CLUSTER_M > 1 ? down : across, breadth = CLUSTER_M > 1 ? across : down;
  const uint edge = tile / (schedule.band * length) * schedule.band, inside = tile - edge * length;
  const uint width = min(schedule.band, breadth - edge);
  const uint over = edge + inside % width, along = inside / width;
  const int first = is_cut ? slices * part / TAIL : 0;
  const Work work = {(int)product,
                     (int)(CLUSTER_M > 1 ? along * 2 + rank : over) * BM,
                     (int)(CLUSTER_M > 1 ? over : along * CLUSTER_N + rank) * BN,
                     first,
                     (int)(is_cut ? slices * (part + 1) / TAIL : slices) - first,
                     (int)part,
                     is_cut ? (int)(cut * CLUSTER + rank) : -1};
  return work;
}

#define EACH_ITEM(item)                                              \
  for (uint item = (uint)get_group_id(0) / CLUSTER; item < schedule.items; \
       item += (uint)get_num_groups(0) / CLUSTER)

// This group's share of a slice of `lines` rows of A or columns of B, from `first` on.
INLINE void load_slice(const uint to, const ulong map, const bool along_k, const int lines,
                       const int sharers, const int first, const int slice, const int matrix,
                       const uint gate, const bool only_prefetch) {
  const int skipped = (uint)get_group_id(0) % sharers * ((along_k ? lines : 64) / sharers);
  UNROLLED for (int panel = 0; panel < (along_k ? 1 : lines); panel += 64) {
    const Corner at = along_k ? CORNER(slice * 128, first + skipped, matrix, 0)
                              : CORNER((first + panel) * 2, slice * 64 + skipped, matrix, 0);
    if (only_prefetch) {
      prefetch_box(map, at);
    } else if (sharers > 1) {
      load_box_for_both(to + (panel + skipped) * 128, map, at, gate);
    } else {
      load_box(to + panel * 128, map, at, gate);
    }
  }
}

INLINE void multiply_slice(float sums[BLOCKS][BN / 2], const uint stage, const int row,
                           const bool adds) {
  const ulong a = describe_operand(stage + row * 128, A_ALONG_K ? 16 : 8192);
  const ulong b = describe_operand(stage + A_BYTES, B_ALONG_K ? 16 : 8192);
  START_MULTIPLIES();
  UNROLLED for (int l = 0; l < 4; ++l) {
    UNROLLED for (int i = 0; i < BLOCKS; ++i) {
      MULTIPLY(sums[i], a + i * 512 + l * (A_ALONG_K ? 2 : 128), b + l * (B_ALONG_K ? 2 : 128),
               adds || l > 0);
    }
  }
  COMMIT_MULTIPLIES();
}

// Tells each producer that fills the stage that this warp is done with it.
INLINE void release(const uint gate) {
  const uint lane = get_local_id(0) % 32;
  if (CLUSTER > 1 && lane < CLUSTER) arrive_at(gate, lane);
  if (CLUSTER == 1 && lane == 0) arrive(gate);
}

#if CLUSTER > 1
SOLE_KERNEL(GROUP) __attribute__((cluster_dims(CLUSTER, 1, 1)))
#else
SOLE_KERNEL(GROUP)
#endif
matmul(MATMUL_PARAMETERS, uint items, uint whole, uint band, MAPS_PARAMETER) {
  LOCAL_POOL(uchar, pool, 1024);
  LOCAL ulong gates[2 * STAGES + CONSUMER_WARPS];
  const uint ring = SHARED_ADDRESS(pool), filled = SHARED_ADDRESS(gates);
  const uint emptied = filled + 8 * STAGES, fetched = emptied + 8 * STAGES;
  const Schedule schedule = {items, whole, band};
  const Product whole_batch = WHOLE_BATCH;
  const int warp = warp_index();
  LET_NEXT_START();
  if (warp == 0 && elected()) {
    UNROLLED for (int i = 0; i < STAGES; ++i) {
      start_barrier(filled + 8 * i, 1);
      start_barrier(emptied + 8 * i, 4 * TEAM * CLUSTER);
    }
    UNROLLED for (int i = 0; i < CONSUMER_WARPS; ++i) start_barrier(fetched + 8 * i, 1);
    PUBLISH_BARRIERS();
  }
  if (elected()) {
    UNROLLED for (int i = 0; i < MAPS; ++i) {
      if ((i < 2) == (warp >= CONSUMER_WARPS)) OPEN_MAP(i);
    }
  }
#if CLUSTER > 1
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
#else
  barrier(CLK_LOCAL_MEM_FENCE);
#endif

  Cursor at = {0, 0};
  if (warp >= CONSUMER_WARPS) {
    if (CONSUMER_WARPS > 4) KEEP_REGISTERS(TEAM == 3 ? 32 : 40);
    if (warp > CONSUMER_WARPS || !elected()) return;
    bool has_waited = !OVERLAPS;
    EACH_ITEM(item) {
      const Work w = work_of(item, schedule, m, n, k);
      Product p = whole_batch;
      select_product(&p, &batch, w.product);
      // The batch's strides count whole matrices here.
      const int a_matrix = p.a - a, b_matrix = p.b - b;
      if (!has_waited) {
#pragma unroll 1
        for (int i = 0; i < min(w.slices, STAGES); ++i)
          load_slice(0, MAP(1), B_ALONG_K, B_LINES, CLUSTER_M, w.column, w.first + i, b_matrix, 0,
                     true);
        AWAIT_EARLIER();
        has_waited = true;
      }
#pragma unroll 1
      for (int slice = w.first; slice < w.first + w.slices; ++slice, advance(&at, STAGES)) {
        const uint to = ring + at.stage * STAGE_BYTES, gate = filled + 8 * at.stage;
        await_phase(emptied + 8 * at.stage, at.parity ^ 1);
        arrive_expecting(gate, STAGE_BYTES);
        load_slice(to, MAP(0), A_ALONG_K, A_LINES, CLUSTER_N, w.row, slice, a_matrix, gate, false);
        load_slice(to + A_BYTES, MAP(1), B_ALONG_K, B_LINES, CLUSTER_M, w.column, slice, b_matrix,
                   gate, false);
      }
    }
    // A group must outlive the other's arrivals at its barriers.
    for (int i = 0; CLUSTER > 1 && i < STAGES; ++i, advance(&at, STAGES))
      await_phase(emptied + 8 * at.stage, at.parity ^ 1);
  } else {
    if (CONSUMER_WARPS > 4) TAKE_REGISTERS(TEAM == 3 ? 160 : 232);
    const int team = warp / (4 * TEAM), row = warp / 4 % TEAM * BLOCKS * 64;
    Outlet outlet = {MAP(MAPS > 2 ? 2 : 0), MAP(MAPS - 1),
                     ring + STAGES * STAGE_BYTES + warp * SLABS * SLAB_BYTES, fetched + 8 * warp,
                     0};
    AWAIT_EARLIER();
    int taken = 0;
    EACH_ITEM(item) {
      const Work w = work_of(item, schedule, m, n, k);
      if (taken++ % TURNS != team) {
        at.parity ^= (at.stage + w.slices) / STAGES % 2;
        at.stage = (at.stage + w.slices) % STAGES;
        continue;
      }
      Product p = whole_batch;
      select_product(&p, &batch, w.product);
      p.row = w.row + row + warp % 4 * 16;
      p.column = w.column;
      p.tile = w.product;
      const bool stores = p.row < m && p.column < n;
      const int addend_matrix = !BATCH_DIMS ? 0 : FULL_BIAS ? (p.bias - bias) / m / n : w.product;
      Biases biases;
      load_biases(&biases, &p);

      // A barrier's parity would mislead a team that looked at the ring before its turn.
      if (TURNS > 1 && taken > 1) asm volatile("bar.sync %0, 256;" ::"r"(1 + team) : "memory");
      float sums[BLOCKS][BN / 2];
      uint previous = 0;
      int slabs = 0;
#pragma unroll 1
      for (int i = 0; i < w.slices; ++i, advance(&at, STAGES)) {
        await_phase(filled + 8 * at.stage, at.parity);
        multiply_slice(sums, ring + at.stage * STAGE_BYTES, row, i > 0);
        if (HAS_ADDEND && stores) fetch_addend(&outlet, &p, addend_matrix, &slabs, i, w.slices);
        AWAIT_MULTIPLIES(1);
        if (i > 0) release(previous);
        previous = emptied + 8 * at.stage;
      }
      if (TURNS > 1 && item + (uint)get_num_groups(0) / CLUSTER < items)
        asm volatile("bar.arrive %0, 256;" ::"r"(2 - team) : "memory");
      AWAIT_MULTIPLIES(0);
      UNROLLED for (int i = 0; i < BLOCKS; ++i) PIN("+f", sums[i], BN / 2);
      release(previous);
      PIN("+r", biases.bits, BIASES);

      if (!stores) continue;
      if (HAS_ADDEND) await_addend(&outlet);
      if (TAIL > 1 && w.cut >= 0 &&
          !add_parts(sums, partials, arrivals, w.cut * 4 * TEAM + warp % (4 * TEAM), w.part)) {
        continue;
      }
      store_tile(&outlet, &p, &biases, sums);
    }
    if (elected()) AWAIT_STORES(0);
  }
}
