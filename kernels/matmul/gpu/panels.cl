// A ring of STAGES slices of A and B in local memory, filled by asynchronous copies (NVIDIA).
//
// A slice keeps its operand's own order, in lines of 128 bytes, so it is BK deep. An operand stored
// along K has a line for each l (a row of A or a column of B). One stored along L has panels of BK
// lines, one for each k. Chunk c of 16 bytes in line i is at c ^ (i % 8): the swizzle that
// tensor cores read, which also keeps reads down a column out of each other's banks.

#define BK (128 / ELEMENT_BYTES)

// Every field is a constant.
typedef struct {
  int size;  // BM or BN
  bool along_k;
  int run;  // elements that one copy takes
} Side;

#define A_SIDE (LITERAL(Side){BM, A_ALONG_K, A_ALIGN})
#define B_SIDE (LITERAL(Side){BN, B_ALONG_K, B_ALIGN})
#define SLICE_BYTES(size, along_k) (128 * ((along_k) ? (size) : CEIL_DIV(size, BK) * BK))
#define A_BYTES SLICE_BYTES(BM, A_ALONG_K)
#define STAGE_BYTES (A_BYTES + SLICE_BYTES(BN, B_ALONG_K))

// The offset of element (l, k) in its slice.
INLINE uint slice_offset(const Side side, const uint l, const uint k) {
  const uint line = side.along_k ? l : l / BK * BK + k;
  return line * 128 + ((side.along_k ? k : l % BK) * ELEMENT_BYTES ^ line % 8 * 16);
}

// Copies `bytes` if `wanted`; gives zeros, and reads nothing, unless `real`.
#define COPY_ASYNC(level, bytes)                                                             \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %3, 0; @p cp.async." level                    \
               ".shared.global.L2::128B [%0], [%1], " #bytes ", %2; }" ::"r"(to), "l"(from), \
               "r"(real ? bytes : 0), "r"((uint)wanted)                                      \
               : "memory")

INLINE void copy_async(const uint to, __global const Element* from, const int bytes,
                       const bool wanted, const bool real) {
  if (bytes == 16) {
    COPY_ASYNC("cg", 16);
  } else if (bytes == 8) {
    COPY_ASYNC("ca", 8);
  } else {
    COPY_ASYNC("ca", 4);
  }
}

// `from` is the slice's first element. Only `extent` of its l exist: the others are left as they
// are, since their sums are never stored. Only `depth` of its k exist: the others become zeros.
//
// cp.async cannot address rows of an odd length. Those go through registers: every load in a first
// pass, so that all are under way together, and every store in a second.
INLINE void copy_slice(const uint to, const Side side, __global const Element* from,
                       const Index pitch, const int extent, const int depth) {
  const int length = side.along_k || side.size > BK / 2 ? BK : side.size;
  const int runs = length / side.run, step = GROUP / runs, lines = side.along_k ? side.size : BK;
  const int line = (uint)get_local_id(0) / runs, at = (uint)get_local_id(0) % runs * side.run;
  const int panels = side.along_k ? 1 : CEIL_DIV(side.size, BK);
  const bool odd = side.run * ELEMENT_BYTES == 2;
  ushort passing[64];
  from += line * pitch + at;
  UNROLLED for (int pass = 0; pass <= odd; ++pass) {
    UNROLLED for (int index = 0; index < CEIL_DIV(lines, step) * panels; ++index) {
      const int i = index / panels * step, panel = index % panels * BK;
      const int l = side.along_k ? line + i : panel + at, k = side.along_k ? at : line + i;
      const bool exists = i + step <= lines || line + i < lines;
      const bool wanted = exists && l < extent, real = depth >= BK || k < depth;
      // The swizzle repeats every 8 lines, so most of this is a constant.
      const uint offset = (side.along_k ? slice_offset(side, line + i % 8, at)
                                        : slice_offset(side, at, line + i % 8)) +
                          (i / 8 * 8 + panel) * 128;
      if (!odd) {
        copy_async(to + offset, from + i * pitch + panel, side.run * ELEMENT_BYTES, wanted, real);
      } else if (pass == 0) {
        passing[index] = wanted && real ? from[i * pitch + panel] : 0;
      } else if (exists) {
        asm volatile("st.shared.u16 [%0], %1;" ::"r"(to + offset), "h"(passing[index]) : "memory");
      }
    }
  }
}

// Starts the copy of the slices at `k`, if there are any, as one group of copies.
INLINE void copy_stage(const uint to, const Product* p, const Index a_pitch, const Index b_pitch,
                       const Index k) {
  __global const Element* a = p->a + (A_ALONG_K ? p->row * a_pitch + k : k * a_pitch + p->row);
  __global const Element* b = p->b + (B_ALONG_K ? p->column * b_pitch + k : k * b_pitch + p->column);
  const int rows = min(p->m - p->row, (Index)BM), columns = min(p->n - p->column, (Index)BN);
  if (k + BK <= p->k_end) {
    copy_slice(to, A_SIDE, a, a_pitch, rows, BK);
    copy_slice(to + A_BYTES, B_SIDE, b, b_pitch, columns, BK);
  } else if (k < p->k_end) {
    copy_slice(to, A_SIDE, a, a_pitch, rows, p->k_end - k);
    copy_slice(to + A_BYTES, B_SIDE, b, b_pitch, columns, p->k_end - k);
  }
  asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits until at most `pending` of this item's groups of copies are unfinished.
#define AWAIT_COPIES(pending) asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory")

INLINE uint next_stage(const uint offset) {
  return offset == (STAGES - 1) * STAGE_BYTES ? 0 : offset + STAGE_BYTES;
}

#if REALIGN
// Copies rows of an odd length to rows padded with zeros to `pitch`, which pays when several tiles
// read them. A work item writes 16 bytes.
KERNEL(256)
realign(__global const Element* restrict from, __global Element* restrict to, long rows,
        Index length, Index pitch) {
  const Index runs = pitch / 8;
  const long id = (long)get_group_id(0) * 256 + get_local_id(0), row = id / runs;
  if (row >= rows) return;
  const Index at = (id - row * runs) * 8;
  uint words[4] = {0};
  UNROLLED for (int i = 0; i < 8; ++i) {
    words[i / 2] |= (at + i < length ? from[row * length + at + i] : 0) << i % 2 * 16;
  }
  ((__global uint4*)to)[id] = vload4(0, words);
}
#endif
