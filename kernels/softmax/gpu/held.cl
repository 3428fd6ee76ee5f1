// A span held in a team's registers, so that it is read once. An item has BLOCK vectors.

#define LOOSE (ALIGNED ? 0 : CEIL_DIV(2 * VECTOR - 2, GRID))

// Starts as t; after held_sum, holds what RESULT needs: t - top for LOG, else its exponential.
typedef struct {
  Floats body[BLOCK];
  float loose[LOOSE + 1];
} Held;

// Returns the item's top.
INLINE float hold(Held* held, __global const Element* x, const Span span, const Scaling s) {
  uint words[LOOSE + 1] = {0};
  UNROLLED for (int i = 0; i < LOOSE; ++i) {
    if (ITEM + i * GRID < span.loose) words[i] = x[loose_index(span, ITEM + i * GRID)];
  }
  load_block(held->body, x + span.body + ITEM * VECTOR, GRID * VECTOR, block_count(span, ITEM),
             s.pre);
  float top = across_lanes(block_max(held->body, -FLT_MAX), false);
  UNROLLED for (int i = 0; i < LOOSE; ++i) {
    held->loose[i] = ITEM + i * GRID < span.loose ? unpack(words + i, 0) * s.pre : -INFINITY;
    top = fmax(top, held->loose[i]);
  }
  return top;
}

INLINE float held_sum(Held* held, const float top, const Scaling s) {
  Floats sums = 0;
  UNROLLED for (int i = 0; i < BLOCK; ++i) {
    const Floats shifted = held->body[i] - top, exponential = exp_vector(shifted, s);
    held->body[i] = LOG ? shifted : exponential;
    sums += exponential;
  }
  float sum = across_lanes(sums, true);
  UNROLLED for (int i = 0; i < LOOSE; ++i) {
    const float shifted = held->loose[i] - top, exponential = exp_one(shifted, s);
    held->loose[i] = LOG ? shifted : exponential;
    sum += exponential;
  }
  return sum;
}

INLINE void held_write(const Held* held, __global Element* y, const Span span, const float norm,
                       const Scaling s) {
  UNROLLED for (int i = 0; i < BLOCK; ++i) {
    if (ITEM + i * GRID >= span.vectors) continue;
    store_vector(y + span.body + (ITEM + i * GRID) * VECTOR,
                 RESULT(held->body[i], held->body[i], norm, s));
  }
  UNROLLED for (int i = 0; i < LOOSE; ++i) {
    if (ITEM + i * GRID >= span.loose) continue;
    y[loose_index(span, ITEM + i * GRID)] = narrow(RESULT(held->loose[i], held->loose[i], norm, s));
  }
}
