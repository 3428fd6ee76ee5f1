// Stores the sums of tensor-core instructions. In each 16 x 8 piece of them, lane i holds columns
// 2 * (i % 4) and the next, of rows i / 4 and i / 4 + 8. A warp passes them through a slab of local
// memory of its own, so that the result is written in whole lines.

#define SLAB_BYTES (16 * SLAB_PITCH * 4)
#define SYNC_WARP() asm volatile("bar.warp.sync -1;" ::: "memory")

// `sums` covers 16 rows and `width` columns. Every warp must be done with the ring.
INLINE void store_fragments(const Product* p, __local uchar* ring, const float* sums,
                            const Index row, const Index column, const int width) {
  const uint lane = get_local_id(0) % 32;
  __local float* slab = (__local float*)(ring + (uint)get_local_id(0) / 32 * SLAB_BYTES);
  const int run = LESSER(C_ALIGN, 4), chunk = LESSER(width & -width, 64), runs = chunk / run;
  if (row >= p->m) return;
  UNROLLED for (int first = 0; first < width; first += chunk) {
    UNROLLED for (int i = 0; i < chunk / 4; ++i) {
      *(__local float2*)(slab + (lane / 4 + i % 2 * 8) * SLAB_PITCH + i / 2 * 8 + lane % 4 * 2) =
          vload2(first / 4 + i, sums);
    }
    SYNC_WARP();
#pragma unroll 8
    for (uint i = 0; i < 16 * runs; i += 32) {
      const uint r = (i + lane) / runs, at = (i + lane) % runs * run;
      float values[4];
      if (run == 4) {
        vstore4(*(__local float4*)(slab + r * SLAB_PITCH + at), 0, values);
      } else {
        UNROLLED for (int j = 0; j < run; ++j) values[j] = slab[r * SLAB_PITCH + at + j];
      }
      store_sums(p, row + r, column + first + at, values, run);
    }
    SYNC_WARP();
  }
}
