// A team reduces a row together, in two or three passes. The row can be of any width.

KERNEL(GROUP) softmax_parallel(SOFTMAX_PARAMETERS) {
  LOCAL float table[TABLE_FLOATS];
  LOCAL_POOL(uint4, shelf, 16);
  LOCAL float board[BOARD_FLOATS];
  const Scaling s = SCALING;
  fill_table(table, s);
  const Span span = row_span((Index)get_group_id(0) * ROWS + TEAM, rows, width);
#if PASSES == 2
  const float2 row = merge_team(sweep_online(x, span, shelf, s), board, s);
#else
  const float top = across_team(sweep_max(x, span, s), board, false);
  const float2 row = FLOAT2(top, across_team(sweep_sum(x, span, top, table, s), board, true));
#endif
  sweep_write(x, y, span, row, shelf, table, s);
}
