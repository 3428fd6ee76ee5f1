// Matmul of up to 16 rows by a B that is stored along K, as when a language model decodes. B is
// read once, straight into the tensor cores' registers; A comes from the cache.
//
// A sum does not care in which order K comes, so a lane loads 8 neighbouring elements and gives
// them to two instructions as they lie.

KERNEL(GROUP) matmul(MATMUL_PARAMETERS) {
  LOCAL_POOL(float, board, 4);
  DECLARE_PRODUCT(p);
  fetch_addends(&p);
  const int id = get_local_id(0), warp = id / 32, line = id % 32 / 4, quarter = id % 4;
  __global const Element* columns[BN / 8];
  __global const Element* rows[BM / 8];
  UNROLLED for (int j = 0; j < BN / 8; ++j) {
    columns[j] = p.b + min(p.column + j * 8 + line, n - 1) * b_pitch;
  }
  UNROLLED for (int i = 0; i < BM / 8; ++i)
    rows[i] = p.a + min((Index)(i * 8 + line), m - 1) * a_pitch;

  float sums[BM / 8][BN / 16][4] = {{{0}}};
#pragma unroll 1
  for (Index first = p.k_begin + warp * UNROLL * 32; first < p.k_end; first += GROUP * UNROLL) {
    uint w[UNROLL][BN / 8][4], x[UNROLL][BM / 8][4];
    UNROLLED for (int u = 0; u < UNROLL; ++u) {
      const Index at = first + u * 32 + quarter * 8;
      UNROLLED for (int j = 0; j < BN / 8; ++j)
        load_four(w[u][j], columns[j] + at, at < p.k_end, true);
    }
    UNROLLED for (int u = 0; u < UNROLL; ++u) {
      const Index at = first + u * 32 + quarter * 8;
      UNROLLED for (int i = 0; i < BM / 8; ++i)
        load_four(x[u][i], rows[i] + at, at < p.k_end, false);
    }
    START_ALL_LOADS();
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
  store_board(&p, board, arrivals);
}
