// Matmul where one side of the result has at most FEW rows (FEW_ROWS) or columns. The other operand,
// the matrix, is read once, straight into registers; the FEW vectors come from the cache.
//
// ITEMS_L work items share the matrix's free dimension and ITEMS_K share K, with neighbours along
// the stored rows, each taking RUN elements a load. Local memory adds up the items along K.

#define OUTPUTS (MATRIX_ALONG_K ? 1 : RUN)  // of an item, for each vector
#define DEPTH (MATRIX_ALONG_K ? RUN : 1)    // of one load
#define VECTOR_STEP (VECTOR_ALONG_K ? LESSER(DEPTH, VECTOR_ALIGN) : 1)

INLINE void load_vector(float* values, __global const Element* vectors, const Index pitch,
                        const int which, const Index k) {
  UNROLLED for (int i = 0; i < DEPTH; i += VECTOR_STEP) {
    load_run(values + i, vectors + (VECTOR_ALONG_K ? which * pitch + k + i : (k + i) * pitch + which),
             VECTOR_STEP);
  }
}

INLINE void accumulate(float* sums, const uint* words, __global const Element* vectors,
                       const Index pitch, const Index k) {
  UNROLLED for (int which = 0; which < FEW; ++which) {
    float values[DEPTH];
    load_vector(values, vectors, pitch, which, k);
    UNROLLED for (int i = 0; i < RUN; ++i) {
      sums[which * OUTPUTS + i % OUTPUTS] += unpack(words, i) * values[i % DEPTH];
    }
  }
}

KERNEL(GROUP) matmul(MATMUL_PARAMETERS) {
  LOCAL_POOL(float, board, 4);
  DECLARE_PRODUCT(p);
  const int id = get_local_id(0);
  const int item_l = MATRIX_ALONG_K ? id / ITEMS_K : id % ITEMS_L;
  const int item_k = MATRIX_ALONG_K ? id % ITEMS_K : id / ITEMS_L;
  const Index l = (FEW_ROWS ? p.column : p.row) + item_l * OUTPUTS;
  const Index pitch = FEW_ROWS ? b_pitch : a_pitch, vector_pitch = FEW_ROWS ? a_pitch : b_pitch;
  const Index inside = min(l, (FEW_ROWS ? n : m) - OUTPUTS), k_pitch = MATRIX_ALONG_K ? 1 : pitch;
  __global const Element* matrix = (FEW_ROWS ? p.b : p.a) + (MATRIX_ALONG_K ? inside * pitch : inside);
  __global const Element* vectors = FEW_ROWS ? p.a : p.b;

  float sums[FEW * OUTPUTS] = {0};
  uint words[UNROLL][WORDS(RUN)];
  const int step = ITEMS_K * DEPTH;
  Index at = p.k_begin + item_k * DEPTH;
  for (; at + (UNROLL - 1) * step < p.k_end; at += UNROLL * step) {
    UNROLLED for (int i = 0; i < UNROLL; ++i) {
      load_words(words[i], matrix + (at + i * step) * k_pitch, RUN);
    }
    UNROLLED for (int i = 0; i < UNROLL; ++i) {
      accumulate(sums, words[i], vectors, vector_pitch, at + i * step);
    }
  }
  UNROLLED for (int i = 0; i < UNROLL - 1; ++i) {
    if (at + i * step < p.k_end) load_words(words[i], matrix + (at + i * step) * k_pitch, RUN);
  }
  UNROLLED for (int i = 0; i < UNROLL - 1; ++i) {
    if (at + i * step < p.k_end) accumulate(sums, words[i], vectors, vector_pitch, at + i * step);
  }

  const int neighbour = MATRIX_ALONG_K ? 1 : ITEMS_L;
  for (int half_k = ITEMS_K / 2; half_k > 0; half_k /= 2) {
    if (item_k >= half_k && item_k < 2 * half_k) {
      UNROLLED for (int i = 0; i < FEW * OUTPUTS; ++i) board[i * GROUP + id] = sums[i];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item_k < half_k) {
      UNROLLED for (int i = 0; i < FEW * OUTPUTS; ++i) {
        sums[i] += board[i * GROUP + id + half_k * neighbour];
      }
    }
  }
  if (item_k == 0 && FEW_ROWS) {
    UNROLLED for (int i = 0; i < FEW; ++i) store_sums(&p, i, l, sums + i * OUTPUTS, OUTPUTS);
  } else if (item_k == 0) {
    UNROLLED for (int i = 0; i < FEW * OUTPUTS; ++i) {
      store_sums(&p, l + i % OUTPUTS, i / OUTPUTS, sums + i, 1);
    }
  }
  finish_tile(&p, arrivals, (__local uint*)board);
}
