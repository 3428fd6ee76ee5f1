// A row too wide for one work group's registers is held by `parts` groups, so it is still read
// once. Each group posts its part's summary in a slot, and item i watches the slot of part i.
//
// Nothing promises that those groups run at the same time. A group that has waited too long works
// out a missing summary itself, to the same bits, so the result never depends on scheduling.
//
// A row has `parts` slots and then a count of the groups that have left; the last clears them all.

#define PATIENCE 2000

// A sum is never negative, so its sign bit marks a slot as posted.
#define POSTED (1UL << 63)

KERNEL(GROUP)
softmax_cooperative(SOFTMAX_PARAMETERS, __global volatile ulong* slots, int parts, Index each) {
  __local float board[BOARD_FLOATS];
  const Scaling s = SCALING;
  const int row = get_group_id(0) / (uint)parts, own = get_group_id(0) - row * parts;
  const Span whole = row_span(row, rows, width);
  slots += row * (parts + 1);

  Held held;
  float top;
  ulong seen = 0;
  for (int part = own;;) {
    top = across_team(hold(&held, x, part_span(whole, part, each), s), board, false);
    const float sum = across_team(held_sum(&held, top, s), board, true);
    const ulong summary = as_ulong((float2)(top, sum)) | POSTED;
    if (ITEM == part) slots[part] = seen = summary;
    for (int i = 0; i < PATIENCE && ITEM < parts && !seen; ++i) seen = slots[ITEM];

    const int missing = across_team(ITEM < parts && !seen ? ITEM : -1, board, false);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (missing < 0 && part == own) break;
    part = missing < 0 ? own : missing;
  }

  const float2 all = merge_team(seen ? as_float2(seen ^ POSTED) : (float2)(-FLT_MAX, 0), board, s);
  if (ITEM == 0) {
    // Orders this group's posts before its leaving, and the others' before the clearing.
    uint left;
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(left)
                 : "l"(slots + parts), "r"(parts - 1)
                 : "memory");
    for (int i = 0; i < parts && left == parts - 1; ++i) slots[i] = 0;
  }
  const float behind = top - all.x;
#if LOG
  const float norm = NORM(all.y, s) + behind * (s.post * s.gain);
#else
  const float norm = NORM(all.y, s) * exp_one(behind, s);
#endif
  held_write(&held, y, part_span(whole, own, each), norm, s);
}
