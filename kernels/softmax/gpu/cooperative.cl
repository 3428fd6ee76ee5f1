// A row too wide for one work group's registers is held by `parts` groups, so it is still read
// once. Each group posts its part's summary in a slot, and its first warp watches the row's slots.
//
// Nothing promises that those groups run at the same time. A group that has waited too long works
// out a missing summary itself, to the same bits, so the result never depends on scheduling.
//
// A row has `parts` slots and then a count of the groups that have left; the last clears them all.

#define PATIENCE 2000

// A sum is never negative, so its sign bit marks a slot as posted.
#define POSTED (1UL << 63)

// Returns the row's top and sum, and a part that is still missing or else -1.
INLINE float3 exchange(__global ulong* slots, const int parts, const int part, const float2 summary,
                       const Scaling s) {
  ulong seen[SLOTS_A_LANE];
  UNROLLED for (int i = 0; i < SLOTS_A_LANE; ++i) {
    seen[i] = ITEM + 32 * i < parts ? 0 : as_ulong(FLOAT2(-FLT_MAX, 0)) | POSTED;
  }
  if (ITEM == 0) {
    asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(slots + part),
                 "l"(as_ulong(summary) | POSTED));
  }
  int missing = 0;
#pragma unroll 1
  for (int tries = 0; tries < PATIENCE && missing >= 0; ++tries) {
    missing = -1;
    UNROLLED for (int i = 0; i < SLOTS_A_LANE; ++i) {
      if (seen[i]) continue;
      asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(seen[i]) : "l"(slots + ITEM + 32 * i));
    }
    UNROLLED for (int i = 0; i < SLOTS_A_LANE; ++i) missing = seen[i] ? missing : ITEM + 32 * i;
  }

  float top = -FLT_MAX, sum = 0;
  UNROLLED for (int i = 0; i < SLOTS_A_LANE; ++i) top = fmax(top, as_float2(seen[i]).x);
  top = across_warp(top, 32, false);
  UNROLLED for (int i = 0; i < SLOTS_A_LANE; ++i) {
    sum += fabs(as_float2(seen[i]).y) * exp_one(as_float2(seen[i]).x - top, s);
  }
  return LITERAL(float3)(top, across_warp(sum, 32, true), across_warp(missing, 32, false));
}

KERNEL(GROUP) softmax_cooperative(SOFTMAX_PARAMETERS, __global ulong* slots, int parts, Index each) {
  LOCAL float board[BOARD_FLOATS];
  LOCAL float3 news;
  const Scaling s = SCALING;
  const int row = (uint)get_group_id(0) / parts, own = get_group_id(0) - row * parts;
  const Span whole = row_span(row, rows, width);
  slots += row * (parts + 1);

  Held held;
  float top;
  float3 all;
  for (int part = own;; part = all.z < 0 ? own : all.z) {
    top = across_team(hold(&held, x, part_span(whole, part, each), s), board, false);
    const float sum = across_team(held_sum(&held, top, s), board, true);
    if (ITEM < 32) {
      all = exchange(slots, parts, part, FLOAT2(top, sum), s);
      if (ITEM == 0) news = all;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    all = news;
    if (all.z < 0 && part == own) break;
  }

  // The release orders this group's posts before the clearing. The count wraps to zero.
  uint left = 0;
  if (ITEM == 0) {
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(left)
                 : "l"(slots + parts), "r"(parts - 1));
  }
  const float behind = top - all.x;
#if LOG
  const float norm = NORM(all.y, s) + behind * (s.post * s.gain);
#else
  const float norm = NORM(all.y, s) * exp_one(behind, s);
#endif
  held_write(&held, y, part_span(whole, own, each), norm, s);
  if (left == parts - 1) {
    for (int i = 0; i < parts; ++i) slots[i] = 0;
  }
}
