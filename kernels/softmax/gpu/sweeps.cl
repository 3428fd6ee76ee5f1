// Passes over a span of any length. An item takes every GRID-th vector, BLOCK at a time. Its first
// KEEP blocks can stay on a shelf in local memory between the online pass and the write.

#define FOR_EACH_BLOCK(first) for (Index first = ITEM; first < span.vectors; first += GRID * BLOCK)
#define FOR_EACH_LOOSE(i) for (int i = ITEM; i < span.loose; i += GRID)

INLINE void load_sweep_block(Floats* t, __global const Element* x, const Span span,
                             const Index first, const Scaling s) {
  load_block(t, x + span.body + first * VECTOR, GRID * VECTOR, block_count(span, first), s.pre);
}

// An item reads back only what it wrote, so the shelf needs no barrier.
INLINE void use_shelf(__local uint4* shelf, const Index block, uint* words, const bool put) {
  UNROLLED for (int i = 0; i < BLOCK_WORDS / 4; ++i) {
    __local uint4* at = shelf + (block * (BLOCK_WORDS / 4) + i) * GROUP + get_local_id(0);
    if (put) {
      *at = vload4(i, words);
    } else {
      vstore4(*at, i, words);
    }
  }
}

// 8-bit input has only 256 distances from the top, whose exponentials can be looked up. The last
// entry is for masked elements.
#define TABLE_FLOATS (TABLE ? 257 : 1)

INLINE void fill_table(__local float* table, const Scaling s) {
#if TABLE
  for (int i = get_local_id(0); i < 256; i += GROUP) table[i] = exp_one(-i * fabs(s.pre), s);
  if (get_local_id(0) == 0) table[256] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
}

INLINE Floats sweep_exp(const Floats shifted, __local const float* table, const Scaling s) {
#if TABLE
  float lanes[VECTOR];
  STORE_FLOATS(fmin(shifted * (-1 / fmax(fabs(s.pre), FLT_MIN)) + 0.5f, 256.0f), lanes);
  UNROLLED for (int i = 0; i < VECTOR; ++i) lanes[i] = table[(int)lanes[i]];
  return LOAD_FLOATS(lanes);
#else
  return exp_vector(shifted, s);
#endif
}

INLINE float loose_max(__global const Element* x, const Span span, const Scaling s) {
  float top = -FLT_MAX;
  FOR_EACH_LOOSE(i) top = fmax(top, load_one(x + loose_index(span, i)) * s.pre);
  return top;
}

INLINE float loose_sum(__global const Element* x, const Span span, const float top,
                       const Scaling s) {
  float sum = 0;
  FOR_EACH_LOOSE(i) sum += exp_one(load_one(x + loose_index(span, i)) * s.pre - top, s);
  return sum;
}

INLINE Floats block_sum(const Floats* t, const float top, __local const float* table,
                        const Scaling s) {
  Floats sum = 0;
  UNROLLED for (int i = 0; i < BLOCK; ++i) sum += sweep_exp(t[i] - top, table, s);
  return sum;
}

INLINE float sweep_max(__global const Element* x, const Span span, const Scaling s) {
  Floats top = loose_max(x, span, s), t[BLOCK];
  FOR_EACH_BLOCK(first) {
    load_sweep_block(t, x, span, first, s);
    top = block_max(t, top);
  }
  return across_lanes(top, false);
}

INLINE float sweep_sum(__global const Element* x, const Span span, const float top,
                       __local const float* table, const Scaling s) {
  Sum sum = {(Floats)0, (Floats)0};
  Floats t[BLOCK];
  FOR_EACH_BLOCK(first) {
    load_sweep_block(t, x, span, first, s);
    add_to(&sum, block_sum(t, top, table, s));
  }
  return across_lanes(sum.total, true) + loose_sum(x, span, top, s);
}

// The item's top and sum in one pass. The top moves only when an element passes it by a factor of
// 256, so that a slowly rising row is not rescaled, and rounded, at every step.
INLINE float2 sweep_online(__global const Element* x, const Span span, __local uint4* shelf,
                           const Scaling s) {
  float top = loose_max(x, span, s);
  Sum sum = {(Floats)(loose_sum(x, span, top, s) / VECTOR), (Floats)0};
  Floats t[BLOCK];
  FOR_EACH_BLOCK(first) {
    uint words[BLOCK_WORDS];
    fetch_block(words, x + span.body + first * VECTOR, GRID * VECTOR, block_count(span, first));
    if (KEEP && first < KEEP * GRID * BLOCK) use_shelf(shelf, first / (GRID * BLOCK), words, true);
    widen_block(t, words, block_count(span, first), s.pre);
    const float largest = across_lanes(block_max(t, top), false);
    if ((largest - top) * s.rate > 8) {
      const float shrink = exp_one(top - largest, s);
      sum.total *= shrink;
      sum.lost *= shrink;
      top = largest;
    }
    add_to(&sum, block_sum(t, top, 0, s));
  }
  return FLOAT2(top, across_lanes(sum.total, true));
}

// Walks backwards, since the end of the span is what the cache still holds.
INLINE void sweep_write(__global const Element* x, __global Element* y, const Span span,
                        const float2 row, __local uint4* shelf, __local const float* table,
                        const Scaling s) {
  const float norm = NORM(row.y, s);
  Floats t[BLOCK];
  for (Index block = CEIL_DIV(span.vectors, GRID * BLOCK) - 1; block >= 0; --block) {
    const Index first = block * (GRID * BLOCK) + ITEM;
    if (first >= span.vectors) continue;
    uint words[BLOCK_WORDS];
    if (block < KEEP) {
      use_shelf(shelf, block, words, false);
    } else {
      fetch_block(words, x + span.body + first * VECTOR, GRID * VECTOR, block_count(span, first));
    }
    widen_block(t, words, BLOCK, s.pre);
    UNROLLED for (int i = 0; i < BLOCK; ++i) {
      if (first + i * GRID >= span.vectors) continue;
      store_vector(y + span.body + (first + i * GRID) * VECTOR,
                   RESULT(t[i] - row.x, sweep_exp(t[i] - row.x, table, s), norm, s));
    }
  }
  FOR_EACH_LOOSE(i) {
    const float shifted = load_one(x + loose_index(span, i)) * s.pre - row.x;
    y[loose_index(span, i)] = narrow(RESULT(shifted, exp_one(shifted, s), norm, s));
  }
}
