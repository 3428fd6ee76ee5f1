// Three kernels, each with a work group a row, that pass each row's top and sum through `stats`.
// The last takes the exponentials again, which costs less than storing them in f32.

KERNEL(GROUP) softmax_max(SOFTMAX_PARAMETERS, __global float2* stats, Index first_row) {
  LOCAL float board[BOARD_FLOATS];
  const Scaling s = SCALING;
  const Span span = row_span(first_row + get_group_id(0), rows, width);
  const float top = across_team(sweep_max(x, span, s), board, false);
  if (ITEM == 0) stats[get_group_id(0)] = FLOAT2(top, 0);
}

KERNEL(GROUP) softmax_sum(SOFTMAX_PARAMETERS, __global float2* stats, Index first_row) {
  LOCAL float board[BOARD_FLOATS];
  const Scaling s = SCALING;
  const Span span = row_span(first_row + get_group_id(0), rows, width);
  __global float* row = (__global float*)(stats + get_group_id(0));
  const float sum = across_team(sweep_sum(x, span, row[0], 0, s), board, true);
  if (ITEM == 0) row[1] = sum;
}

KERNEL(GROUP) softmax_normalise(SOFTMAX_PARAMETERS, __global float2* stats, Index first_row) {
  const Scaling s = SCALING;
  const Span span = row_span(first_row + get_group_id(0), rows, width);
  sweep_write(x, y, span, stats[get_group_id(0)], 0, 0, s);
}
