// Matmul of up to 16 rows by a B that is stored along K, as when a language model decodes. B is read
// once, straight into the tensor cores' registers; A comes from the cache.
//
// The instruction is used the other way round: B's columns are its 16 rows, and A's rows its 8
// columns. A sum does not care in which order K comes, so a lane loads 8 neighbouring elements and
// gives them to two instructions as they lie. The group's warps share K, and local memory adds them.

#define WARPS (GROUP / 32)

// Zeros unless `wanted`.
INLINE void load_eight(uint* r, __global const Element* from, const bool wanted, const bool once) {
#define LOAD_EIGHT(hints)                                                                        \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global" hints                        \
               ".v4.u32 {%0,%1,%2,%3}, [%4]; }"                                                  \
               : "+r"(r[0]), "+r"(r[1]), "+r"(r[2]), "+r"(r[3]) : "l"(from), "r"((uint)wanted))
  r[0] = r[1] = r[2] = r[3] = 0;
  if (once) {
    LOAD_EIGHT(".L1::no_allocate.L2::256B");
  } else {
    LOAD_EIGHT("");
  }
}

INLINE void multiply(float* sums, const uint* upper, const uint* lower, const uint* x) {
  asm volatile("mma.sync.aligned." MMA_FORM " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(upper[0]), "r"(lower[0]), "r"(upper[1]), "r"(lower[1]), "r"(x[0]), "r"(x[1]));
}

KERNEL(GROUP) matmul(MATMUL_PARAMETERS) {
  LOCAL_POOL(float, board, 4);
  DECLARE_PRODUCT(p);
  const int id = get_local_id(0), warp = id / 32, line = id % 32 / 4, quarter = id % 4;
  __global const Element* columns[BN / 8];
  __global const Element* rows[BM / 8];
  UNROLLED for (int j = 0; j < BN / 8; ++j) {
    columns[j] = p.b + min(p.column + j * 8 + line, n - 1) * b_pitch;
  }
  UNROLLED for (int i = 0; i < BM / 8; ++i) rows[i] = p.a + min((Index)(i * 8 + line), m - 1) * a_pitch;

  float sums[BM / 8][BN / 16][4] = {{{0}}};
#pragma unroll 1
  for (Index first = p.k_begin + warp * UNROLL * 32; first < p.k_end; first += GROUP * UNROLL) {
    uint w[UNROLL][BN / 8][4], x[UNROLL][BM / 8][4];
    UNROLLED for (int u = 0; u < UNROLL; ++u) {
      const Index at = first + u * 32 + quarter * 8;
      UNROLLED for (int j = 0; j < BN / 8; ++j) load_eight(w[u][j], columns[j] + at, at < p.k_end, true);
    }
    UNROLLED for (int u = 0; u < UNROLL; ++u) {
      const Index at = first + u * 32 + quarter * 8;
      UNROLLED for (int i = 0; i < BM / 8; ++i) load_eight(x[u][i], rows[i] + at, at < p.k_end, false);
    }
    // Otherwise the assembler saves registers by waiting for some loads before it starts others.
    asm volatile("bar.warp.sync -1;" ::: "memory");
    UNROLLED for (int step = 0; step < UNROLL * 4; step += 2) {
      const int u = step / 4, word = step % 4;
      UNROLLED for (int i = 0; i < BM / 8; ++i) {
        UNROLLED for (int j = 0; j < BN / 16; ++j) {
          multiply(sums[i][j], w[u][2 * j] + word, w[u][2 * j + 1] + word, x[u][i] + word);
        }
      }
    }
  }

  UNROLLED for (int i = 0; i < BM / 8; ++i) {
    UNROLLED for (int j = 0; j < BN / 4; ++j) {
      const int row = i * 8 + quarter * 2 + j % 2, column = j / 2 * 8 + line;
      board[(warp * BM + row) * BN + column] = sums[i][j / 4][j % 4];
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int at = id; at < BM * BN; at += GROUP) {
    float sum = 0;
    UNROLLED for (int other = 0; other < WARPS; ++other) sum += board[other * BM * BN + at];
    store_sums(&p, at / BN, p.column + at % BN, &sum, 1);
  }
  finish_tile(&p, arrivals, (__local uint*)board);
}
