// One warpgroup multiplies matrices of ones, 16 deep. Each item reports whether it got 16.

__kernel void probe(__global uchar* right) {
  __local uint4 ones[128] __attribute__((aligned(1024)));
  const uint item = get_local_id(0);
  ones[item] = 0x3c003c00;
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  barrier(CLK_LOCAL_MEM_FENCE);
  const ulong matrix = ((uint)(ulong)ones & 0x3ffff) >> 4;
  float sums[4] = {0};
  asm volatile(
      "//90a wgmma.fence.sync.aligned;\n"
      "//90a wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %4, 1, 1, 1, 0, "
      "0;\n"
      "//90a wgmma.commit_group.sync.aligned;\n"
      "//90a wgmma.wait_group.sync.aligned 0;\n"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "l"(matrix)
      : "memory");
  right[item] = sums[0] == 16 && sums[3] == 16;
}
