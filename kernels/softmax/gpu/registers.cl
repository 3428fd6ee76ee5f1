// A team keeps its whole row in registers: one read and one write of each element.

KERNEL(GROUP) softmax_registers(SOFTMAX_PARAMETERS) {
  LOCAL float board[BOARD_FLOATS];
  const Scaling s = SCALING;
  const Span span = row_span((Index)get_group_id(0) * ROWS + TEAM, rows, width);
  Held held;
  const float top = across_team(hold(&held, x, span, s), board, false);
  const float sum = across_team(held_sum(&held, top, s), board, true);
  held_write(&held, y, span, NORM(sum, s), s);
}
