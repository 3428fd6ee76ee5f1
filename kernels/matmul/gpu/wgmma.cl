// Matmul on wgmma (Hopper), for f16 and bf16. Each of the WARPGROUPS takes BLOCKS blocks of 64 rows
// by the tile's whole width. Tensor cores read the ring themselves, and work on one stage while the
// items start the copies of a later one. Lines marked //90a are restored after the build.

#define BLOCKS (BM / 64 / WARPGROUPS)

// With LAG, the multiplies of one stage may still run when the next start, which costs a stage.
#define AHEAD (STAGES - 1 - LAG)

// Describes 16 values of k: 8 lines are 1,024 bytes apart, and panels BK lines.
INLINE ulong descriptor(const Side side, const uint slice, const int l, const int k) {
  const uint address = slice + l * 128 + (side.along_k ? k * ELEMENT_BYTES : k * 128);
  return as_ulong(LITERAL(uint2)((address >> 4) + ((side.along_k ? 1 : BK * 8) << 16), 64 | 1 << 30));
}

INLINE void multiply(float* sums, const ulong a, const ulong b) {
  asm volatile("//90a wgmma.mma_async.sync.aligned." WGMMA_FORM "\n"
               : WGMMA_SUMS(sums)
               : "l"(a), "l"(b)
               : "memory");
}

KERNEL(GROUP) matmul(MATMUL_PARAMETERS) {
  LOCAL_POOL(uchar, ring, 1024);
  DECLARE_PRODUCT(p);
  // The shuffle tells the compiler that a warp's items agree on this.
  int warp = (uint)get_local_id(0) / 32;
  asm volatile("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(warp));
  const int row = warp / 4 * BLOCKS * 64;

  uint reading = 0, filling = 0;
#pragma unroll 1
  for (int i = 0; i < AHEAD; ++i, filling += STAGE_BYTES) {
    copy_stage(SHARED_ADDRESS(ring) + filling, &p, a_pitch, b_pitch, p.k_begin + i * BK);
  }
  float sums[BLOCKS][BN / 2] = {{0}};
  for (Index at = p.k_begin; at < p.k_end; at += BK) {
    AWAIT_COPIES(AHEAD - 1);
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint stage = SHARED_ADDRESS(ring) + reading;
    asm volatile("//90a wgmma.fence.sync.aligned;\n" ::: "memory");
    UNROLLED for (int l = 0; l < BK; l += 16) {
      UNROLLED for (int i = 0; i < BLOCKS; ++i) {
        multiply(sums[i], descriptor(A_SIDE, stage, row + i * 64, l),
                 descriptor(B_SIDE, stage + A_BYTES, 0, l));
      }
    }
    asm volatile("//90a wgmma.commit_group.sync.aligned;\n" ::: "memory");
    copy_stage(SHARED_ADDRESS(ring) + filling, &p, a_pitch, b_pitch, at + AHEAD * BK);
    asm volatile("//90a wgmma.wait_group.sync.aligned %0;\n" ::"n"(LAG) : "memory");
    filling = next_stage(filling);
    reading = next_stage(reading);
  }
  UNROLLED for (int i = 0; i < BLOCKS; ++i) {
    asm volatile("//90a wgmma.wait_group.sync.aligned 0;\n" : WGMMA_SUMS(sums[i])::"memory");
  }

  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLLED for (int i = 0; i < BLOCKS; ++i) {
    store_fragments(&p, ring, sums[i], p.row + row + i * 64 + warp % 4 * 16, p.column, BN);
  }
  finish_tile(&p, arrivals, (__local uint*)ring);
}
