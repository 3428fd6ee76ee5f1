// A 2-D convolution. `in` has a border, so it is FILTER - 1 wider and taller than `out`.
//
// A work group computes a patch of the output. Each of its items computes tile_y rows, one under
// another, in each of tile_x columns. With use_local, the group first copies what it needs of `in`
// to local memory.

#define FILTER 11
#define PATCH_X (block_size_x * tile_x)
#define PATCH_Y (block_size_y * tile_y)

__kernel void convolution(__global float* out, __global const float* in, __constant float* filter,
                          int width, int height) {
  const int left = get_group_id(0) * PATCH_X, top = get_group_id(1) * PATCH_Y;
  const int x = get_local_id(0), y = get_local_id(1) * tile_y;
#define IN(row, column)                                         \
  in[min(top + (row), height + FILTER - 2) * (width + FILTER - 1) + \
     min(left + (column), width + FILTER - 2)]

#if use_local
  __local float patch[PATCH_Y + FILTER - 1][PATCH_X + FILTER - 1];
  for (int i = get_local_id(1); i < PATCH_Y + FILTER - 1; i += block_size_y) {
    for (int j = x; j < PATCH_X + FILTER - 1; j += block_size_x) patch[i][j] = IN(i, j);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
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
