// How a warp of tma.cl turns its sums into results. It has 16 rows in each of BLOCKS blocks of 64,
// and in each piece of 16 x 8, lane i has columns 2 * (i % 4) and the next, of rows i / 4 and
// i / 4 + 8. Results pass through slabs of 16 x CHUNK in local memory, from which the copy engine
// stores them while the warp goes on. No warp waits for another.
//
// The addend is a residual or a bias of the result's size. It is fetched into the slabs during the
// multiplies, so there is then a slab for every chunk.

#define BLOCKS (BM / 64 / TEAM)
#define CHUNKS (BN / CHUNK)
#define SLAB_BYTES (32 * CHUNK)
#define HAS_ADDEND (HAS_RESIDUAL || FULL_BIAS)

typedef struct {
  ulong result, addend;  // their maps
  uint slabs, gate, parity;
} Outlet;

// A lane keeps two of every 64 columns, or else its own rows. They stay as they are stored, since
// to convert them it would have to wait for them.
#define BIASES (HAS_BIAS && !FULL_BIAS ? 2 * (BIAS_PER_COLUMN ? CEIL_DIV(BN, 64) : BLOCKS) : 0)
typedef struct {
  uint bits[8];
} Biases;

// In these functions, p->row is the warp's first, and p->tile is the product's place in the batch.
INLINE void load_biases(Biases* biases, const Product* p) {
  const int lane = get_local_id(0) % 32;
  UNROLLED for (int i = 0; i < BIASES; ++i) {
    const Index at = BIAS_PER_COLUMN
                         ? min(p->column + i / 2 * 64 + lane * 2 + i % 2, p->n - 1)
                         : min(p->row + i / 2 * 64 + lane / 4 + i % 2 * 8,
                               p->m - 1) * p->bias_pitch;
    biases->bits[i] = p->bias[at];
  }
}

INLINE Corner corner_of(const Product* p, const int chunk, const int matrix) {
  return CORNER((int)(p->column + chunk % CHUNKS * CHUNK) * 2, (int)p->row + chunk / CHUNKS * 64,
                matrix, 0);
}

// Fetches and counts the slabs that are due at that slice. They are spread over the slices, since a
// whole wave's addend, asked for at once, would hold up the ring's loads.
INLINE void fetch_addend(const Outlet* outlet, const Product* p, const int matrix, int* count,
                         const int slice, const int slices) {
#pragma unroll 1
  for (; *count < SLABS && (*count + 1) * (slices - 1) <= slice * (SLABS + 2); ++*count) {
    if (!elected()) continue;
    if (*count == 0) {
      AWAIT_STORES(0);
      arrive_expecting(outlet->gate, SLABS * SLAB_BYTES);
    }
    load_box(outlet->slabs + *count * SLAB_BYTES, outlet->addend, corner_of(p, *count, matrix),
             outlet->gate);
  }
}

INLINE void await_addend(Outlet* outlet) {
  await_phase(outlet->gate, outlet->parity);
  outlet->parity ^= 1;
}

// Of the warps that have the same `slot` in the parts of a tile, the last to come gets their total.
// It adds in the order of the parts, so the result does not depend on which that is.
INLINE bool add_parts(float sums[BLOCKS][BN / 2], __global float* partials, __global uint* arrivals,
                      const int slot, const int part) {
  const int fours = BLOCKS * BN / 8, lane = get_local_id(0) % 32;
  __global float4* const own = (__global float4*)partials + slot * TAIL * fours * 32 + lane;
  UNROLLED for (int i = 0; i < fours; ++i)
    own[(part * fours + i) * 32] = vload4(i % (BN / 8), sums[i / (BN / 8)]);
  SYNC_LANES();
  uint before = 0;
  // The count wraps to zero at the last arrival.
  if (lane == 0) {
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(before) : "l"(arrivals + slot), "r"(TAIL - 1) : "memory");
  }
  asm volatile("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(before));
  SYNC_LANES();
  if (before != TAIL - 1) return false;
  UNROLLED for (int other = 0; other < TAIL; ++other) {
    UNROLLED for (int i = 0; i < fours; ++i) {
      float4 total = own[(other * fours + i) * 32];
      if (other > 0) total += vload4(i % (BN / 8), sums[i / (BN / 8)]);
      vstore4(total, i % (BN / 8), sums[i / (BN / 8)]);
    }
  }
  return true;
}

// Turns the sums of 16 x 16 results, from `column` of the tile on, into four words. Those come in
// holding the addend.
INLINE void finish_square(uint* words, const float* sums, const Product* p, const Biases* biases,
                          const int block, const int column) {
  float added[8], values[8];
  UNROLLED for (int i = 0; i < 8; ++i) {
    float x = p->alpha * sums[i];
    if (HAS_BIAS && !FULL_BIAS && BIAS_PER_COLUMN && i % 4 < 2) {
      const uint lane = column % 64 / 2 + i / 4 * 4 + get_local_id(0) % 4;
      asm volatile("shfl.sync.idx.b32 %0, %1, %2, 31, -1;"
                   : "=f"(added[i]) : "f"(p->beta * unpack(biases->bits + column / 64 * 2 + i % 2,
                                                           0)),
                     "r"(lane));
    }
    if (HAS_BIAS) {
      x += FULL_BIAS         ? p->beta * unpack(words, i)
           : BIAS_PER_COLUMN ? added[i & ~2]
                             : p->beta * unpack(biases->bits + block * 2 + i / 2 % 2, 0);
    }
    values[i] = activate(x, p->activation_a, p->activation_b);
    if (HAS_RESIDUAL) values[i] += unpack(words, i);
  }
  UNROLLED for (int i = 0; i < 4; ++i) words[i] = pack_word(values + 2 * i);
}

// The copy engine cannot store rows that are not a multiple of 16 bytes long.
INLINE void store_by_lanes(const Product* p, const Corner at, const uint slab) {
#pragma unroll 4
  for (uint i = get_local_id(0) % 32; i < 16 * CHUNK; i += 32) {
    const Index row = at.row + i / CHUNK, column = at.byte / 2 + i % CHUNK;
    ushort bits;
    asm volatile("ld.shared.u16 %0, [%1];" : "=h"(bits) : "r"(slab + swizzled(2 * i, 2 * CHUNK)));
    if (row < p->m && column < p->n) p->c[row * p->n + column] = bits;
  }
}

INLINE void store_tile(const Outlet* outlet, const Product* p, const Biases* biases,
                       float sums[BLOCKS][BN / 2]) {
  const uint lane = get_local_id(0) % 32;
  UNROLLED for (int chunk = 0; chunk < BLOCKS * CHUNKS; ++chunk) {
    const uint slab = outlet->slabs + chunk % SLABS * SLAB_BYTES;
    if (!HAS_ADDEND) {
      AWAIT_STORES(SLABS - 1);
      SYNC_LANES();
    }
    UNROLLED for (int inside = 0; inside < CHUNK; inside += 16) {
      const int block = chunk / CHUNKS, column = chunk % CHUNKS * CHUNK + inside;
      const uint place =
          slab + (swizzled(lane % 16 * 2 * CHUNK + lane / 16 * 16, 2 * CHUNK) ^ 2 * inside);
      uint words[4];
      if (HAS_ADDEND) load_pieces(words, place);
      finish_square(words, sums[block] + column / 2, p, biases, block, column);
      store_pieces(place, words);
    }
    if (C_ALIGN == 8) PUBLISH_WRITES();
    SYNC_LANES();
    if (C_ALIGN < 8) {
      store_by_lanes(p, corner_of(p, chunk, 0), slab);
    } else if (elected()) {
      store_box(outlet->result, corner_of(p, chunk, p->tile), slab);
    }
  }
}
