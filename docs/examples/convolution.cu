// A 2-D convolution. `in` has a border, so it is FILTER - 1 wider and taller than `out`.
//
// A block computes a patch of the output. Each of its threads computes tile_y rows, one under
// another, in each of tile_x columns. With use_local, the block first copies what it needs of `in`
// to shared memory.

#define FILTER 11
#define PATCH_X (block_size_x * tile_x)
#define PATCH_Y (block_size_y * tile_y)

__constant__ float filter[FILTER * FILTER];

// The filter is also an argument, as in OpenCL, but is read from constant memory.
__global__ void convolution(float* out, const float* __restrict__ in, const float*, int width,
                            int height) {
  const int left = blockIdx.x * PATCH_X, top = blockIdx.y * PATCH_Y;
  const int x = threadIdx.x, y = threadIdx.y * tile_y;
#define IN(row, column)                                         \
  in[min(top + (row), height + FILTER - 2) * (width + FILTER - 1) + \
     min(left + (column), width + FILTER - 2)]

#if use_local
  __shared__ float patch[PATCH_Y + FILTER - 1][PATCH_X + FILTER - 1];
  for (int i = threadIdx.y; i < PATCH_Y + FILTER - 1; i += block_size_y) {
    for (int j = x; j < PATCH_X + FILTER - 1; j += block_size_x) patch[i][j] = IN(i, j);
  }
  __syncthreads();
#undef IN
#define IN(row, column) patch[row][column]
#endif

  float sums[tile_y][tile_x] = {{0}};
#if unroll
#pragma unroll
#else
#pragma unroll 1
#endif
  for (int j = 0; j < FILTER; ++j) {
    for (int i = 0; i < FILTER; ++i) {
      for (int row = 0; row < tile_y; ++row) {
        for (int column = 0; column < tile_x; ++column) {
          sums[row][column] +=
              filter[i * FILTER + j] * IN(y + row + i, x + column * block_size_x + j);
        }
      }
    }
  }

  for (int row = 0; row < tile_y; ++row) {
    for (int column = 0; column < tile_x; ++column) {
      const int out_y = top + y + row, out_x = left + x + column * block_size_x;
      if (out_y < height && out_x < width) out[out_y * width + out_x] = sums[row][column];
    }
  }
}
