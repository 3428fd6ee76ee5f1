// A row is cut into `parts` of `each` vectors, with a work group for each. The first kernel
// summarises the parts; in the second, every group merges its row's summaries and writes its part.

#define SPLIT_PARAMETERS SOFTMAX_PARAMETERS, __global float2 *stats, int parts, Index each

KERNEL(GROUP) softmax_summarise(SPLIT_PARAMETERS) {
  LOCAL float board[BOARD_FLOATS];
  const Scaling s = SCALING;
  const int group = get_group_id(0);
  const Span span = part_span(row_span(group / parts, rows, width), group % parts, each);
  const float2 part = merge_team(sweep_online(x, span, 0, s), board, s);
  if (ITEM == 0) stats[group] = part;
}

KERNEL(GROUP) softmax_finish(SPLIT_PARAMETERS) {
  LOCAL float board[BOARD_FLOATS];
  const Scaling s = SCALING;
  // The parts that were read last are written first, while the cache still holds them.
  const int group = get_num_groups(0) - 1 - get_group_id(0), row = group / parts;
  const float2 own = ITEM < parts ? stats[row * parts + ITEM] : FLOAT2(-FLT_MAX, 0);
  const Span span = part_span(row_span(row, rows, width), group % parts, each);
  sweep_write(x, y, span, merge_team(own, board, s), 0, 0, s);
}
