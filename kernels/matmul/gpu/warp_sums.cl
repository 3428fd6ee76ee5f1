// For kernels whose warps load straight into the tensor cores' registers, and share K. The
// instruction is used the other way round: B's columns are its 16 rows, and A's rows its 8 columns.

// 16 bytes, or zeros unless `wanted`. What is read `once` pushes little else out of the caches.
INLINE void load_four(uint* r, __global const void* from, const bool wanted, const bool once) {
  ulong policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
#define LOAD_FOUR(hints, last)                                                  \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global" hints       \
               ".v4.u32 {%0,%1,%2,%3}, [%4]" last "; }"                         \
               : "+r"(r[0]), "+r"(r[1]), "+r"(r[2]), "+r"(r[3])                 \
               : "l"(from), "r"((uint)wanted), "l"(policy))
  r[0] = r[1] = r[2] = r[3] = 0;
  if (once) {
    LOAD_FOUR(".L1::no_allocate.L2::cache_hint.L2::256B", ", %6");
  } else {
    LOAD_FOUR("", "");
  }
}

// Otherwise the assembler saves registers by waiting for some loads before it starts others.
#define START_ALL_LOADS() asm volatile("bar.warp.sync -1;" ::: "memory")

INLINE void multiply(float* sums, const uint* upper, const uint* lower, const uint* x) {
  asm volatile("mma.sync.aligned." MMA_FORM " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(upper[0]), "r"(lower[0]), "r"(upper[1]), "r"(lower[1]), "r"(x[0]), "r"(x[1]));
}

// So that the end of the kernel does not wait for memory.
INLINE void fetch_addends(const Product* p) {
  const Index row = get_local_id(0) / (BN / 16), column = p->column +
      get_local_id(0) % (BN / 16) * 16;
  if (row >= p->m || column >= p->n) return;
#define FETCH(from) asm volatile("prefetch.global.L1 [%0];" ::"l"(from))
  if (HAS_RESIDUAL) FETCH(p->residual + row * p->n + column);
  if (HAS_BIAS) FETCH(p->bias + row * p->bias_pitch + (BIAS_PER_COLUMN ? column : 0));
}

// The board holds each warp's sums for the tile, as [warp][BM][BN].
INLINE void store_board(const Product* p, __local float* board, __global uint* arrivals) {
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int at = get_local_id(0); at < min((Index)BM, p->m) * BN; at += GROUP) {
    float sum = 0;
    UNROLLED for (int warp = 0; warp < GROUP / 32; ++warp) sum += board[warp * BM * BN + at];
    store_sums(p, at / BN, p->column + at % BN, &sum, 1);
  }
  finish_tile(p, arrivals, (__local uint*)board);
}
