// Kernels that do nothing but move memory, or nothing but arithmetic on registers.

__kernel void copy(__global const uint4* restrict from, __global uint4* restrict to) {
  to[get_global_id(0)] = from[get_global_id(0)];
}

__kernel void multiply_add(int rounds, __global float8* to) {
  const float factor = 1.0f / rounds;
  float8 sums[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    sums[i] = LITERAL(float8)(0, 1, 2, 3, 4, 5, 6, 7) + 8 * i + get_local_id(0);
  }
#pragma unroll 4
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (int i = 0; i < 8; ++i) sums[i] = sums[i] * factor + 1;
  }
#pragma unroll
  for (int i = 1; i < 8; ++i) sums[0] += sums[i];
  to[get_global_id(0)] = sums[0];
}

#if HAS_MMA
__kernel void multiply_mma(int rounds, __global float* to) {
  float sums[8][4] = {{0}};
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      asm volatile(
          "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4,%4,%4}, "
          "{%4,%4}, {%0,%1,%2,%3};"
          : "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
          : "r"(rounds + i));
    }
  }
#pragma unroll
  for (int i = 1; i < 8; ++i) sums[0][0] += sums[i][0];
  to[get_global_id(0)] = sums[0][0];
}
#endif
