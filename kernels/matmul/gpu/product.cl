// What every matmul family shares: which tile a work group computes, and the epilogue.
//
// A work group computes a BM x BN tile of one product of the batch, over one split of K. With one
// split, its sums go straight through the epilogue. With more, they go to `partials`, laid out
// [split][batch][m][n], and are added in the order of the splits: by a second kernel
// (SUM_KERNEL), or by whichever group of the tile finishes last (SUM_LAST).
//
// A_ALIGN, B_ALIGN and C_ALIGN are powers of two that divide the length of each matrix's stored
// rows. An aligned run of that many elements is thus wholly inside a matrix or wholly outside.

#define SPLIT (SUM_KERNEL || SUM_LAST)

// For each dimension, innermost first: its size, and the strides of A, B and the bias in elements.
typedef struct {
  long dims[5][4];
} Batch;

// An integer A has codes from LOWEST_CODE up, and the result may have too. Elements are then f32.
#ifdef LOWEST_CODE
typedef uchar Factor;
#else
typedef Element Factor;
#endif

#if RESULT_IS_CODE
typedef uchar Result;
#define LAST_PARAMETERS , float out_factor, float out_zero
#define LAST_FIELDS 0, out_factor, out_zero
#elif HAS_RESIDUAL
typedef Element Result;
#define LAST_PARAMETERS , __global const Element *UNSHARED residual
#define LAST_FIELDS residual
#else
typedef Element Result;
#define LAST_PARAMETERS
#define LAST_FIELDS 0
#endif

// The compiler takes what a restrict pointer reads for constant, and might load it before a wait.
#if OVERLAPS && STARTS_EARLY
#define UNSHARED
#else
#define UNSHARED restrict
#endif

#define MATMUL_PARAMETERS                                                                         \
  __global const Factor *UNSHARED a, __global const Element *UNSHARED b,                          \
      __global const Element *UNSHARED bias, __global Result *restrict c,                         \
      __global float *partials, __global uint *arrivals, Index m, Index n, Index k, Index a_pitch, \
      Index b_pitch, Index bias_pitch, Index batches, Batch batch, int splits, Index k_each,       \
      float alpha, float beta, float activation_a, float activation_b LAST_PARAMETERS

typedef struct {
  __global const Factor* a;
  __global const Element* b;
  __global const Element* bias;
  __global Result* c;
  __global float* partials;  // of this product's first split
  Index m, n, bias_pitch;
  Index split_pitch;
  int splits;
  float alpha, beta, activation_a, activation_b;
  __global const Element* residual;
  float out_factor, out_zero;

  Index row, column;  // the tile's first
  Index k_begin, k_end;
  int split;
  Index tile;  // among those of the whole batch
} Product;

#define WHOLE_BATCH                                                                               \
  {a, b, bias, c, partials, m, n, bias_pitch, batches * m * n, splits, alpha, beta, activation_a, \
   activation_b, LAST_FIELDS}

INLINE void select_product(Product* p, const Batch* batch, Index index) {
  if (BATCH_DIMS == 0) return;
  p->c += index * p->m * p->n;
  if (HAS_RESIDUAL) p->residual += index * p->m * p->n;
  if (SPLIT) p->partials += index * p->m * p->n;
  UNROLLED for (int i = 0; i < BATCH_DIMS; ++i) {
    const Index size = batch->dims[i][0], at = i + 1 < BATCH_DIMS ? index % size : index;
    index /= size;
    p->a += at * batch->dims[i][1];
    p->b += at * batch->dims[i][2];
    if (HAS_BIAS) p->bias += at * batch->dims[i][3];
  }
}

// Groups walk down a band of BAND tiles before they move right, so that those which run together
// share their operands in the cache.
INLINE void select_tile(Product* p, const Batch* batch, const Index k, const Index k_each) {
  const uint down = CEIL_DIV(p->m, BM), across = CEIL_DIV(p->n, BN);
  const uint layer = SPLIT || BATCH_DIMS ? (uint)get_group_id(0) / (down * across) : 0;
  const uint tile = get_group_id(0) - layer * down * across;
  const uint top = tile / (BAND * across) * BAND, inside = tile - top * across;
  const uint height = BAND == 1 ? 1 : min((uint)BAND, down - top);
  const uint product = !BATCH_DIMS ? 0 : SPLIT ? layer / p->splits : layer;
  p->row = (Index)(top + inside % height) * BM;
  p->column = (Index)(inside / height) * BN;
  p->split = SPLIT ? layer - product * p->splits : 0;
  p->k_begin = p->split * k_each;
  p->k_end = SPLIT ? min(k, p->k_begin + k_each) : k;
  p->tile = product * down * across + tile;
  select_product(p, batch, product);
}

// While the kernel before this one ends, memory would be idle. The first groups have it bring the
// start of their columns of B into the L2 cache, which is right whatever that kernel writes.
INLINE void fetch_early(const Product* p, const Index b_pitch) {
#if OVERLAPS && STARTS_EARLY && FETCH_B_EARLY
  const uint most = (6 << 20) / BN / get_num_groups(0) / 128 * 128;
  const uint bytes = min((long)most, (long)(p->k_end - p->k_begin) * ELEMENT_BYTES);
  if (p->m > 16 || bytes == 0) return;
  for (int i = get_local_id(0); i < BN && p->column + i < p->n; i += GROUP) {
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(
                     p->b + (p->column + i) * b_pitch + p->k_begin), "r"(bytes));
  }
#endif
}

#define DECLARE_PRODUCT(p)            \
  LET_NEXT_START();                   \
  Product p = WHOLE_BATCH;            \
  select_tile(&p, &batch, k, k_each); \
  fetch_early(&p, b_pitch);           \
  AWAIT_EARLIER()

// The epilogue, for an aligned run inside the result.
INLINE void store_result(const Product* p, const Index row, const Index column, const float* sums,
                         const int count) {
  float values[C_ALIGN], bias[C_ALIGN], residual[C_ALIGN];
  if (HAS_RESIDUAL) load_run(residual, p->residual + row * p->n + column, count);
#if HAS_BIAS
  load_run(bias, p->bias + row * p->bias_pitch + (BIAS_PER_COLUMN ? column : 0),
           BIAS_PER_COLUMN ? count : 1);
#endif
  UNROLLED for (int i = 0; i < count; ++i) {
    float x = p->alpha * sums[i];
    if (HAS_BIAS) x += p->beta * bias[BIAS_PER_COLUMN ? i : 0];
    values[i] = activate(x, p->activation_a, p->activation_b);
    if (HAS_RESIDUAL) values[i] += residual[i];
  }
  __global Result* to = p->c + row * p->n + column;
#if RESULT_IS_CODE
  uint word = 0;
  UNROLLED for (int i = 0; i < count; ++i) {
    const float code = rint(values[i] * p->out_factor) + p->out_zero;
    word |= ((int)fmin(fmax(code, (float)LOWEST_CODE), LOWEST_CODE + 255.0f) & 255U) << 8 * i;
  }
  if (count == 4) {
    *(__global uint*)to = word;
  } else {
    UNROLLED for (int i = 0; i < count; ++i) to[i] = word >> 8 * i;
  }
#else
  store_run(to, values, count);
#endif
}

// Takes the sums of `count` columns from a multiple of `count`, and drops those outside the result.
INLINE void store_sums(const Product* p, const Index row, const Index column, const float* sums,
                       const int count) {
  const int step = LESSER(count & -count, SPLIT ? LESSER(C_ALIGN, 4) : C_ALIGN);
  UNROLLED for (int i = 0; i < count; i += step) {
    if (row >= p->m || column + i >= p->n) continue;
#if SPLIT
    __global float* to = p->partials + p->split * p->split_pitch + row * p->n + column + i;
    if (step == 4) {
      *(__global float4*)to = vload4(0, sums + i);
    } else {
      UNROLLED for (int j = 0; j < step; ++j) to[j] = sums[i + j];
    }
#else
    store_result(p, row, column + i, sums + i, step);
#endif
  }
}

#if SPLIT
#define SUM_RUN (C_ALIGN >= 4 && BN % 4 == 0 ? 4 : 1)

INLINE float4 load_partial(__global const float* from) {
  return SUM_RUN == 4 ? *(__global const float4*)from : (float4)(*from);
}

INLINE void add_splits(const Product* p, const Index row, const Index column) {
  __global const float* from = p->partials + row * p->n + column;
  float4 total = 0;
  for (int first = 0; first < p->splits; first += 8) {
    float4 terms[8];
    UNROLLED for (int i = 0; i < 8; ++i) {
      terms[i] = first + i < p->splits ? load_partial(from + (first + i) * p->split_pitch) : 0;
    }
    UNROLLED for (int i = 0; i < 8; ++i) total += terms[i];
  }
  float sums[4];
  vstore4(total, 0, sums);
  store_result(p, row, column, sums, SUM_RUN);
}
#endif

#if SUM_KERNEL
KERNEL(SUM_GROUP) matmul_sum(MATMUL_PARAMETERS) {
  const Index at = ((Index)get_group_id(0) * SUM_GROUP + get_local_id(0)) * SUM_RUN;
  LET_NEXT_START();
  AWAIT_EARLIER();
  if (at >= batches * m * n) return;
  Product p = WHOLE_BATCH;
  select_product(&p, &batch, at / n / m);
  add_splits(&p, at / n % m, at % n);
}
#endif

// The whole group calls this after its last store_sums. `flag` is local memory that is free by now.
INLINE void finish_tile(const Product* p, __global uint* arrivals, __local uint* flag) {
#if SUM_LAST
  barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
  if (get_local_id(0) == 0) {
    // The count wraps to zero at the last arrival.
    uint before;
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(before)
                 : "l"(arrivals + p->tile), "r"(p->splits - 1)
                 : "memory");
    *flag = before == p->splits - 1;
  }
  barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
  if (!*flag) return;
  const int runs = min((Index)BN, p->n - p->column) / SUM_RUN;
  const int count = min((Index)BM, p->m - p->row) * runs;
#pragma unroll 2
  for (int i = get_local_id(0); i < count; i += GROUP) {
    add_splits(p, p->row + i / runs, p->column + i % runs * SUM_RUN);
  }
#endif
}
