// Contiguous rows, shared by the GRID work items of a team; a work group has ROWS teams.
//
// A row is cut at the vector boundaries of the whole tensor, so a row of any width is moved with
// aligned accesses. The few elements before the first boundary and after the last are loose, and
// are moved one by one.

#define GROUP (GRID * ROWS)
#define ITEM ((int)get_local_id(0) % GRID)
#define TEAM ((int)get_local_id(0) / GRID)

#define SOFTMAX_PARAMETERS                                                                  \
  __global const Element *restrict x, __global Element *restrict y, Index rows, Index width, \
      SCALING_PARAMETERS

typedef struct {
  Index body;  // the first vector's first element
  Index vectors;
  Index start;  // the row's first element
  Index tail;   // the element after the row's last vector
  int head;     // loose elements before the body
  int loose;
} Span;

// Empty for a row past the last, whose team must still reach every barrier.
INLINE Span row_span(const Index row, const Index rows, const Index width) {
  const Index start = row < rows ? row * width : 0, count = row < rows ? width : 0;
  const int head = ALIGNED ? 0 : min(count, -start & (VECTOR - 1));
  const Index vectors = (count - head) / VECTOR;
  const Span span = {start + head, vectors, start, start + head + vectors * VECTOR,
                     head, ALIGNED ? 0 : count - vectors * VECTOR};
  return span;
}

// Parts have `each` vectors, and the first also has the loose elements.
INLINE Span part_span(Span span, const int part, const Index each) {
  span.body += part * each * VECTOR;
  span.vectors = clamp(span.vectors - part * each, (Index)0, each);
  span.loose = part == 0 ? span.loose : 0;
  return span;
}

INLINE Index loose_index(const Span span, const int i) {
  return i < span.head ? span.start + i : span.tail + i - span.head;
}

// How many of an item's BLOCK vectors exist, the first being vector `first` of the span.
INLINE int block_count(const Span span, const Index first) {
  return min(CEIL_DIV(span.vectors - first, GRID), (Index)BLOCK);
}

INLINE float combine(const float a, const float b, const bool add) {
  return add ? a + b : fmax(a, b);
}

INLINE float across_lanes(const Floats vector, const bool add) {
  float lanes[VECTOR];
  STORE_FLOATS(vector, lanes);
  UNROLLED for (int step = VECTOR / 2; step > 0; step /= 2) {
    UNROLLED for (int i = 0; i < step; ++i) lanes[i] = combine(lanes[i], lanes[i + step], add);
  }
  return lanes[0];
}

#if REDUCE_SUBGROUP && defined(cl_khr_subgroups)
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif

#if REDUCE_SHUFFLE
#define BOARD_FLOATS (2 * GROUP / 32)

// Over each run of `lanes` lanes of a warp.
INLINE float across_warp(float value, const int lanes, const bool add) {
  UNROLLED for (int step = lanes / 2; step > 0; step /= 2) {
    float other;
    asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=f"(other) : "f"(value), "r"(step));
    value = combine(value, other, add);
  }
  return value;
}
#else
#define BOARD_FLOATS (2 * GROUP)
#endif

// The team's maximum or sum, in every item. The whole group calls it, for a maximum and a sum in
// turn: each has its half of the board, which saves a barrier.
INLINE float across_team(float value, __local float* board, const bool add) {
#if GRID > 1 && REDUCE_SHUFFLE
  value = across_warp(value, LESSER(GRID, 32), add);
#if GRID > 32
  board += (add * ROWS + TEAM) * (GRID / 32);
  if (ITEM % 32 == 0) board[ITEM / 32] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
  value = across_warp(board[ITEM % (GRID / 32)], GRID / 32, add);
#endif
#elif GRID > 1 && REDUCE_SUBGROUP
  board += add * GROUP;
  value = add ? sub_group_reduce_add(value) : sub_group_reduce_max(value);
  if (get_sub_group_local_id() == 0) board[get_sub_group_id()] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
  value = board[0];
  for (uint i = 1; i < get_num_sub_groups(); ++i) value = combine(value, board[i], add);
#elif GRID > 1
  const int leaders = GRID > 128 ? 32 : LESSER(GRID, 8);
  board += add * GROUP + TEAM * GRID;
  board[ITEM] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (leaders < GRID) {
    if (ITEM < leaders) {
      for (int i = leaders; i < GRID; i += leaders) value = combine(value, board[ITEM + i], add);
      board[ITEM] = value;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  value = board[0];
  for (int i = 1; i < leaders; ++i) value = combine(value, board[i], add);
#endif
  return value;
}

// Merges the items' summaries, each a top and a sum.
INLINE float2 merge_team(const float2 own, __local float* board, const Scaling s) {
  const float top = across_team(own.x, board, false);
  return FLOAT2(top, across_team(own.y * exp_one(own.x - top, s), board, true));
}
