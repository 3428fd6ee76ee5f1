// One work group of 128 items tries a capability. Each item reports whether it saw the right value.

#if PROBE_SUB_GROUPS && defined(cl_khr_subgroups)
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif

__kernel void probe(__global uchar* right) {
  const uint item = get_local_id(0);
#if PROBE_NOTHING
  right[item] = 1;
#elif PROBE_SUB_GROUPS
  right[item] = sub_group_reduce_add(1.0f) == get_sub_group_size();
#elif PROBE_PTX
  uint neighbour;
  asm volatile("shfl.sync.bfly.b32 %0, %1, 1, 31, -1;" : "=r"(neighbour) : "r"(item));
  right[item] = neighbour == (item ^ 1);
#elif PROBE_MMA
  // A copy of no bytes clears a matrix, which is then added to one of ones and multiplied by it.
  __local uint4 rows[128];
  const uint address = (uint)(ulong)&rows[item];
  uint ones;
  float sums[4] = {0};
  rows[item] = 7;
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, 0; cp.async.wait_all;" ::"r"(address),
               "l"(right)
               : "memory");
  barrier(CLK_LOCAL_MEM_FENCE);
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(ones) : "r"(address));
  ones += 0x3c003c00;
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4,%4,%4}, {%4,%4}, "
      "{%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(ones));
  right[item] = sums[0] == 16 && sums[3] == 16;
#else
  __local volatile uchar bytes[PROBE_LOCAL_BYTES];
  bytes[PROBE_LOCAL_BYTES - 1 - item] = item;
  barrier(CLK_LOCAL_MEM_FENCE);
  right[item] = bytes[PROBE_LOCAL_BYTES - 128 + item] == 127 - item;
#endif
}
