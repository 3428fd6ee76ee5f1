// Each warpgroup multiplies the same 64 x 16 by 16 x 64 matrices, eight times a round.

#define EIGHT_SUMS(i)                                                       \
  "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3]), \
      "+f"(sums[i + 4]), "+f"(sums[i + 5]), "+f"(sums[i + 6]), "+f"(sums[i + 7])
#define MULTIPLY                                                                                \
  "//90a wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10," \
  "%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31}, "       \
  "{%33,%33,%33,%33}, %32, 1, 1, 1, 0;\n"

__kernel void multiply_wgmma(int rounds, __global float* to) {
  LOCAL uint4 matrix[512] __attribute__((aligned(1024)));
  for (int i = get_local_id(0); i < 512; i += 128) matrix[i] = 0x3c003c00;
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  barrier(CLK_LOCAL_MEM_FENCE);
  const ulong descriptor = (SHARED_ADDRESS(matrix) & 0x3ffff) >> 4 | 64UL << 32 | 1UL << 62;
  float sums[32] = {0};
  for (int round = 0; round < rounds; ++round) {
    asm volatile(
        "//90a wgmma.fence.sync.aligned;\n" MULTIPLY MULTIPLY MULTIPLY MULTIPLY MULTIPLY MULTIPLY
            MULTIPLY MULTIPLY
        "//90a wgmma.commit_group.sync.aligned;\n"
        "//90a wgmma.wait_group.sync.aligned 0;\n"
        : EIGHT_SUMS(0), EIGHT_SUMS(8), EIGHT_SUMS(16), EIGHT_SUMS(24)
        : "l"(descriptor), "r"(rounds)
        : "memory");
  }
  to[get_global_id(0)] = sums[0];
}
