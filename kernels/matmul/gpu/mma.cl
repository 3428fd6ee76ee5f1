// Matmul on mma.sync (Ampere and later), for f16, bf16 and TF32. WARPS_M x WARPS_N warps each
// compute WM x WN of the tile, from fragments that they read out of the ring.

#define MMA_K (32 / ELEMENT_BYTES)

// 16 values of l by MMA_K of k, as four quarters: l is the faster of their two halves.
INLINE void load_fragment(uint* r, const Side side, __local const uchar* slice, const int l,
                          const int k) {
  const uint lane = get_local_id(0) % 32;
  if (side.along_k) {
    const uint at = slice_offset(side, lane % 16, k + lane / 16 * (MMA_K / 2)) + l * 128;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(SHARED_ADDRESS(slice) + at));
  } else if (ELEMENT_BYTES == 2) {
    const uint at = slice_offset(side, l + (lane & 8), lane % 8 + lane / 16 * 8) + k * 128;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(SHARED_ADDRESS(slice) + at));
  } else {
    UNROLLED for (int i = 0; i < 4; ++i) {
      const uint at = slice_offset(side, l + lane / 4 + i % 2 * 8, lane % 4 + i / 2 * 4) + k * 128;
      r[i] = *(__local const uint*)(slice + at);
    }
  }
#if DTYPE_F32
  UNROLLED for (int i = 0; i < 4; ++i) {
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(r[i]) : "f"(as_float(r[i])));
  }
#endif
}

INLINE void multiply(float* sums, const uint* a, const uint b0, const uint b1) {
  asm("mma.sync.aligned." MMA_FORM " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

KERNEL(GROUP) matmul(MATMUL_PARAMETERS) {
  LOCAL_POOL(uchar, ring, 128);
  DECLARE_PRODUCT(p);
  const int warp = (uint)get_local_id(0) / 32;
  const int row = warp % WARPS_M * WM, column = warp / WARPS_M * WN;

  uint reading = 0, filling = 0;
#pragma unroll 1
  for (int i = 0; i < STAGES - 1; ++i, filling += STAGE_BYTES) {
    copy_stage(SHARED_ADDRESS(ring) + filling, &p, a_pitch, b_pitch, p.k_begin + i * BK);
  }
  float sums[WM / 16][WN / 2] = {{0}};
  for (Index at = p.k_begin; at < p.k_end; at += BK) {
    AWAIT_COPIES(STAGES - 2);
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLLED for (int l = 0; l < BK; l += MMA_K) {
      uint x[WM / 16][4], y[WN / 16][4];
      UNROLLED for (int i = 0; i < WM / 16; ++i) {
        load_fragment(x[i], A_SIDE, ring + reading, row + i * 16, l);
      }
      UNROLLED for (int j = 0; j < WN / 16; ++j) {
        load_fragment(y[j], B_SIDE, ring + reading + A_BYTES, column + j * 16, l);
      }
      // Starting the copies here covers the wait for the first fragments.
      if (l == 0) {
        copy_stage(SHARED_ADDRESS(ring) + filling, &p, a_pitch, b_pitch, at + (STAGES - 1) * BK);
      }
      UNROLLED for (int i = 0; i < WM / 16; ++i) {
        UNROLLED for (int j = 0; j < WN / 8; ++j) {
          multiply(sums[i] + j * 4, x[i], y[j / 2][j % 2], y[j / 2][j % 2 + 2]);
        }
      }
    }
    filling = reading;
    reading = next_stage(reading);
  }

  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLLED for (int i = 0; i < WM / 16; ++i) {
    store_fragments(&p, ring, sums[i], p.row + row + i * 16, p.column + column, WN);
  }
  finish_tile(&p, arrivals, (__local uint*)ring);
}
