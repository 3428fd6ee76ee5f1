// One work item takes a whole row, in three passes, and never talks to another.

KERNEL(GROUP) softmax_serial(SOFTMAX_PARAMETERS) {
  LOCAL float table[TABLE_FLOATS];
  const Scaling s = SCALING;
  fill_table(table, s);
  const Span span = row_span((Index)get_group_id(0) * ROWS + TEAM, rows, width);
  const float top = sweep_max(x, span, s);
  sweep_write(x, y, span, FLOAT2(top, sweep_sum(x, span, top, table, s)), 0, table, s);
}
