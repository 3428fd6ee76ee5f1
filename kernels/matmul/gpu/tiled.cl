// Matmul through local memory. A group of ITEMS_M x ITEMS_N work items computes a BM x BN tile, BK
// deep at a time. While one slice of A and B is multiplied, the next is on its way into registers,
// and then into the other half of local memory, so a slice costs one barrier.
//
// Local memory holds floats as [k][l], where l is a row of A or a column of B. An item's TM x TN
// sums are in runs of 4, with the other items' runs between them, so that reads are of 16 bytes and
// free of bank conflicts.

// Every field is a constant.
typedef struct {
  int size;  // BM or BN
  bool along_k;
  int run;  // elements that one load takes
} Side;

#define A_RUN LESSER(A_ALIGN, 4)
#define B_RUN LESSER(B_ALIGN, 4)
#define A_SIDE (LITERAL(Side){BM, A_ALONG_K, A_RUN})
#define B_SIDE (LITERAL(Side){BN, B_ALONG_K, B_RUN})
#define LOADS(size, run) CEIL_DIV((size)*BK / (run), GROUP)
#define SLICE_FLOATS(size) (((size) + 4) * BK + 32)

// Where line k of a slice starts. An operand stored along K is transposed as it is written, and the
// skew sends the writes of neighbouring items to different banks.
INLINE int line_start(const Side side, const int k) {
  if (!side.along_k) return k * side.size;
  return side.run == 4 ? k * side.size + k / 4 * (128 / BK) : k * (side.size + 4);
}

// The (l, k) at which an item's load number `i` starts. Items follow one another along stored rows.
INLINE int2 load_position(const Side side, const int i) {
  const uint runs = (side.along_k ? BK : side.size) / side.run, id = get_local_id(0);
  const int line = GROUP % runs ? (id + i * GROUP) / runs : id / runs + i * (GROUP / runs);
  const int at = (GROUP % runs ? (id + i * GROUP) % runs : id % runs) * side.run;
  return side.along_k ? LITERAL(int2)(line, at) : LITERAL(int2)(at, line);
}

INLINE bool has_load(const Side side, const int i) {
  const int loads = side.size * BK / side.run;
  return (i + 1) * GROUP <= loads || (int)get_local_id(0) + i * GROUP < loads;
}

// Past the end of L it reads the last elements again, whose sums are never stored. Past the end of
// K, which is `depth` away, it gives zeros.
INLINE void fetch(uint* words, const Side side, __global const Element* slice, const Index pitch,
                  const Index first, const Index extent, const int depth) {
  UNROLLED for (int i = 0; i < LOADS(side.size, side.run); ++i) {
    const int2 at = load_position(side, i);
    uint* to = words + i * WORDS(side.run);
    if (depth < BK) {
      UNROLLED for (int j = 0; j < WORDS(side.run); ++j) to[j] = 0;
    }
    if (!has_load(side, i) || (depth < BK && at.y >= depth)) continue;
    load_words(to,
               slice + (side.along_k ? min(first + at.x, extent - 1) * pitch + at.y
                                     : at.y * pitch + min(first + at.x, extent - side.run)),
               side.run);
  }
}

INLINE void stash(__local float* slice, const Side side, const uint* words) {
  UNROLLED for (int i = 0; i < LOADS(side.size, side.run); ++i) {
    if (!has_load(side, i)) continue;
    const int2 at = load_position(side, i);
    __local float* to = slice + line_start(side, at.y) + at.x;
    float run[4];
    UNROLLED for (int j = 0; j < side.run; ++j) run[j] = unpack(words + i * WORDS(side.run), j);
    if (!side.along_k && side.run == 4) {
      *(__local float4*)to = vload4(0, run);
    } else {
      UNROLLED for (int j = 0; j < side.run; ++j) to[side.along_k ? line_start(side, j) : j] = run[j];
    }
  }
}

INLINE void read_line(float* values, __local const float* line, const int count, const int items) {
  UNROLLED for (int i = 0; i < count / 4; ++i) {
    vstore4(*(__local const float4*)(line + i * items * 4), i, values);
  }
}

#define FETCH(at, depth)                                                                        \
  fetch(a_words, A_SIDE, p.a + (A_ALONG_K ? at : (at)*a_pitch), a_pitch, p.row, m, depth); \
  fetch(b_words, B_SIDE, p.b + (B_ALONG_K ? at : (at)*b_pitch), b_pitch, p.column, n, depth)

KERNEL(GROUP) matmul(MATMUL_PARAMETERS) {
  LOCAL_POOL(float, slices, 16);
  DECLARE_PRODUCT(p);
  // 32 neighbouring items cover a patch of 4 x 8, so that they share what they read.
  const int id = get_local_id(0), patch = LESSER(ITEMS_N, 8);
  const int row = id / patch % ITEMS_M * 4, column = (id / (patch * ITEMS_M) * patch + id % patch) * 4;

  uint a_words[LOADS(BM, A_RUN) * WORDS(A_RUN)], b_words[LOADS(BN, B_RUN) * WORDS(B_RUN)];
  float sums[TM * TN] = {0};
  FETCH(p.k_begin, min(p.k_end - p.k_begin, (Index)BK));
  int side = 0;
  for (Index next = p.k_begin + BK; next < p.k_end + BK; next += BK, side ^= 1) {
    __local float* a_slice = slices + side * (SLICE_FLOATS(BM) + SLICE_FLOATS(BN));
    __local float* b_slice = a_slice + SLICE_FLOATS(BM);
    stash(a_slice, A_SIDE, a_words);
    stash(b_slice, B_SIDE, b_words);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (next + BK <= p.k_end) {
      FETCH(next, BK);
    } else {
      FETCH(next, p.k_end - next);
    }
#pragma unroll K_UNROLL
    for (int l = 0; l < BK; ++l) {
      float a_line[TM], b_line[TN];
      read_line(a_line, a_slice + line_start(A_SIDE, l) + row, TM, ITEMS_M);
      read_line(b_line, b_slice + line_start(B_SIDE, l) + column, TN, ITEMS_N);
      UNROLLED for (int i = 0; i < TM * TN; ++i) sums[i] += a_line[i / TN] * b_line[i % TN];
    }
  }

  UNROLLED for (int i = 0; i < TM; ++i) {
    UNROLLED for (int j = 0; j < TN; j += 4) {
      store_sums(&p, p.row + row + i / 4 * ITEMS_M * 4 + i % 4, p.column + column + j * ITEMS_N,
                 sums + i * TN + j, 4);
    }
  }
  finish_tile(&p, arrivals, (__local uint*)slices);
}
