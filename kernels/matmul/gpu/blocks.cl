// Matmul without local memory: a work item computes an M0 x N0 block, K0 deep at a time, from the
// operands as they are or from packed copies. A group is GROUP_M x GROUP_N items.
//
// Both operands are seen as L x K, where L is M or N. A packed copy is cut into l0 x K0 blocks,
// padded with zeros. `strip` blocks that are neighbours along L are stored together, one after
// another or with their lines interleaved; then come the same blocks for the next K0. A line of a
// block runs along K or along L.

#define GROUP_N_ITEM ((int)get_local_id(0) % GROUP_N)
#define GROUP_M_ITEM ((int)get_local_id(0) / GROUP_N)

// Every field is a constant.
typedef struct {
  int l0;
  bool stored_along_k;
  int align;
  bool packed;
  int strip;
  bool interleaved;
  bool packed_along_k;
} Layout;

#define A_LAYOUT (LITERAL(Layout){M0, A_ALONG_K, A_ALIGN, PACK_A, V0, INTERLEAVE_A, !TRANSPOSE_A})
#define B_LAYOUT (LITERAL(Layout){N0, B_ALONG_K, B_ALIGN, PACK_B, H0, INTERLEAVE_B, TRANSPOSE_B})
#define BLOCK_FLOATS (GREATER(M0, N0) * K0)

// Where element `i` of a block's line is in the array that holds the block, as [k][l].
INLINE int cell(const Layout layout, const bool along_k, const int line, const int i) {
  return along_k ? i * layout.l0 + line : line * layout.l0 + i;
}

// Past the end of L it reads the last elements again, whose sums are never stored. Past the end of
// K it gives zeros, which needs `check_k`.
INLINE void load_stored(float* block, const Layout layout, __global const Element* matrix,
                        const Index pitch, const Index l, const Index extent, const Index k,
                        const Index k_end, const bool check_k) {
  const bool along_k = layout.stored_along_k;
  const int length = along_k ? K0 : layout.l0, step = LESSER(length & -length, layout.align);
  UNROLLED for (int line = 0; line < (along_k ? layout.l0 : K0); ++line) {
    UNROLLED for (int i = 0; i < length; i += step) {
      float run[8] = {0};
      if (!check_k || k + (along_k ? i : line) < k_end) {
        load_run(run,
                 matrix + (along_k ? min(l + line, extent - 1) * pitch + k + i
                                   : (k + line) * pitch + min(l + i, extent - step)),
                 step);
      }
      UNROLLED for (int j = 0; j < step; ++j) block[cell(layout, along_k, line, i + j)] = run[j];
    }
  }
}

// Moves a block between its array and a packed copy.
INLINE void move_packed(float* block, const Layout layout, __global Element* matrix, const Index l,
                        const Index k, const Index k_end, const bool store) {
  const bool along_k = layout.packed_along_k;
  const int length = along_k ? K0 : layout.l0, step = LESSER(length & -length, PER_ACCESS);
  const Index strip = l / layout.l0 / layout.strip;
  const int member = l / layout.l0 % layout.strip;
  matrix += (strip * CEIL_DIV(k_end, K0) * K0 + k) * (layout.strip * layout.l0);
  matrix += member * (layout.interleaved ? length : layout.l0 * K0);
  UNROLLED for (int line = 0; line < (along_k ? layout.l0 : K0); ++line) {
    UNROLLED for (int i = 0; i < length; i += step) {
      __global Element* at = matrix + line * length * (layout.interleaved ? layout.strip : 1) + i;
      float run[8];
      if (!store) load_run(run, at, step);
      UNROLLED for (int j = 0; j < step; ++j) {
        float* value = block + cell(layout, along_k, line, i + j);
        run[j] = *value = store ? *value : run[j];
      }
      if (store) store_run(at, run, step);
    }
  }
}

#define PACK_PARAMETERS                                                                          \
  __global const Element *restrict from, __global Element *restrict to, Index extent, Index k, \
      Index pitch, long matrices, long packed_size

// One work item a block, with neighbours along the stored rows.
INLINE void pack(const Layout layout, PACK_PARAMETERS) {
  const Index blocks_l = CEIL_DIV(extent, layout.l0), blocks_k = CEIL_DIV(k, K0);
  const long id = (long)get_group_id(0) * PACK_GROUP + get_local_id(0);
  const long matrix = BATCH_DIMS ? id / (blocks_l * blocks_k) : 0;
  if (id >= matrices * blocks_l * blocks_k) return;
  const Index i = id - matrix * blocks_l * blocks_k;
  const Index l = (layout.stored_along_k ? i / blocks_k : i % blocks_l) * layout.l0;
  const Index depth = (layout.stored_along_k ? i % blocks_k : i / blocks_l) * K0;
  float block[BLOCK_FLOATS];
  load_stored(block, layout, from + matrix * extent * k, pitch, l, extent, depth, k, true);
  move_packed(block, layout, to + matrix * packed_size, l, depth, k, true);
}

#if PACK_A
KERNEL(PACK_GROUP) pack_a(PACK_PARAMETERS) {
  pack(A_LAYOUT, from, to, extent, k, pitch, matrices, packed_size);
}
#endif

#if PACK_B
KERNEL(PACK_GROUP) pack_b(PACK_PARAMETERS) {
  pack(B_LAYOUT, from, to, extent, k, pitch, matrices, packed_size);
}
#endif

INLINE void load_block(float* block, const Layout layout, __global const Element* matrix,
                       const Index pitch, const Index l, const Index extent, const Index k,
                       const Index k_end, const bool check_k) {
  if (layout.packed) {
    move_packed(block, layout, (__global Element*)matrix, l, k, k_end, false);
  } else {
    load_stored(block, layout, matrix, pitch, l, extent, k, k_end, check_k);
  }
}

INLINE void multiply_blocks(float* sums, const Product* p, const Index a_pitch, const Index b_pitch,
                            const Index k, const bool check_k) {
  float a[M0 * K0], b[N0 * K0];
  load_block(a, A_LAYOUT, p->a, a_pitch, p->row, p->m, k, p->k_end, check_k);
  load_block(b, B_LAYOUT, p->b, b_pitch, p->column, p->n, k, p->k_end, check_k);
#pragma unroll K_UNROLL
  for (int l = 0; l < K0; ++l) {
    UNROLLED for (int i = 0; i < M0 * N0; ++i) sums[i] += a[l * M0 + i / N0] * b[l * N0 + i % N0];
  }
}

KERNEL(GROUP) matmul(MATMUL_PARAMETERS) {
  DECLARE_PRODUCT(p);
  p.row += GROUP_M_ITEM * M0;
  p.column += GROUP_N_ITEM * N0;
  if (p.row >= m || p.column >= n) return;

  float sums[M0 * N0] = {0};
  Index depth = 0;
  const Index unchecked = PACK_A && PACK_B ? k : k - (K0 - 1);
  for (; depth < unchecked; depth += K0) multiply_blocks(sums, &p, a_pitch, b_pitch, depth, false);
  if (!(PACK_A && PACK_B) && depth < k) multiply_blocks(sums, &p, a_pitch, b_pitch, depth, true);
  UNROLLED for (int i = 0; i < M0; ++i) store_sums(&p, p.row + i, p.column, sums + i * N0, N0);
}
