// Softmax along an inner axis of [outer, width, inner]. Each lane of a vector is in a row of its
// own, so accesses stay contiguous. LANES work items sit side by side along `inner`, and GRID share
// the `width`. With HELD, an item's BLOCK vectors are its whole share and stay in registers.

#define GROUP (LANES * GRID)

INLINE Floats across_grid(const Floats value, __local Floats* board, const bool add) {
#if GRID == 1
  return value;
#else
  const int id = get_local_id(0);
  board += add * GROUP;
  board[id] = value;
  for (int step = GROUP / 2; step >= LANES; step /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (id < step) board[id] = add ? board[id] + board[id + step] : fmax(board[id], board[id + step]);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  return board[id % LANES];
#endif
}

// With HELD there is one block, which only the first pass loads.
#define FOR_EACH_BLOCK(first) for (Index first = 0; first < (HELD ? 1 : share); first += BLOCK)
#define LOAD(first) \
  load_block(t, x + (first) * stride, stride, min(share - (first), (Index)BLOCK), s.pre)

KERNEL(GROUP)
softmax_columns(__global const Element* restrict x, __global Element* restrict y, Index inner,
                Index width, SCALING_PARAMETERS) {
  LOCAL_POOL(Floats, board, 4 * VECTOR);
  const Scaling s = SCALING;
  const int lane = get_local_id(0) % LANES, item = get_local_id(0) / LANES;
  const Index group = get_group_id(0), strips = CEIL_DIV(inner, LANES * VECTOR);
  const Index column = (group % strips * LANES + lane) * VECTOR, stride = GRID * inner;
  const Index share = column < inner ? CEIL_DIV(width - item, GRID) : 0;
  const Index start = share > 0 ? (group / strips * width + item) * inner + column : 0;
  x += start;
  y += start;

  Floats t[BLOCK], top = -FLT_MAX;
  FOR_EACH_BLOCK(first) {
    LOAD(first);
    top = block_max(t, top);
  }
  top = across_grid(top, board, false);

  Sum sum = {(Floats)0, (Floats)0};
  FOR_EACH_BLOCK(first) {
    if (!HELD) LOAD(first);
    Floats terms = 0;
    UNROLLED for (int i = 0; i < BLOCK; ++i) terms += exp_vector(t[i] - top, s);
    add_to(&sum, terms);
  }
  const Floats norm = NORM(across_grid(sum.total, board, true), s);

  FOR_EACH_BLOCK(first) {
    if (!HELD) LOAD(first);
    UNROLLED for (int i = 0; i < BLOCK; ++i) {
      if (first + i >= share) continue;
      store_vector(y + (first + i) * stride, RESULT(t[i] - top, exp_vector(t[i] - top, s), norm, s));
    }
  }
}
