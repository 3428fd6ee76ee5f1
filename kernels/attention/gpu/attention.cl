// What every attention family shares: which keys a query sees, and where its results go.
//
// A work group takes ROWS queries through their keys, KEYS at a time, with an online softmax. For
// each row it keeps the top score so far, and the total of its weights and the sums of the weighted
// values relative to that top. With several SPLITS of the keys, those go to `partials`, laid out
// [row][split][the sums, the top, the total], and a second kernel merges them.

typedef struct {
  long batch, head, row, column;
} Strides;

typedef struct {
  long heads, group, queries, keys, offset;
  Strides q, k, v, y, mask;
} Sizes;

#if BOOL_MASK
typedef uchar Mask;
#else
typedef Element Mask;
#endif

#define ATTENTION_PARAMETERS                                                              \
  __global const Element *q, __global const Element *k, __global const Element *v,        \
      __global const Mask *mask, __global const int *lengths, __global Element *y,        \
      __global float *partials, Sizes sizes, float scale

#define OFFSET_OF(strides, b, h, i) \
  ((b) * (strides).batch + (h) * (strides).head + (i) * (strides).row)
#define LENGTH_OF(b) (HAS_LENGTHS ? lengths[b] : (int)sizes.keys)

// Query `i` sees no key from this one on.
INLINE int end_of_keys(const Sizes* sizes, const int i, const int length) {
  const long offset = HAS_OFFSET ? sizes->offset : length - sizes->queries;
  return max(0L, min(sizes->keys, CAUSAL ? min((long)length, i + 1 + offset) : (long)length));
}

typedef struct {
  int head, query;
  int end;  // of its keys
  __global const Mask* mask;
} Row;

// Past the last query, that one stands in.
INLINE Row row_at(const Sizes* sizes, __global const Mask* mask, const int b, const int head,
                  const int query, const int length) {
  const int i = min(query, (int)sizes->queries - 1);
  const Row row =
      {head, i, end_of_keys(sizes, i, length), mask + OFFSET_OF(sizes->mask, b, head, i)};
  return row;
}

// Minus infinity for a key that the row does not see.
INLINE float masked(const float score, const Sizes* sizes, const Row* row, const int key) {
  if (key >= row->end) return -INFINITY;
#if BOOL_MASK
  return row->mask[key * sizes->mask.column] ? score : -INFINITY;
#else
  return FLOAT_MASK ? score + load_one(row->mask + key * sizes->mask.column) : score;
#endif
}

// What to take from a row's scores. One that has seen no key keeps weights of 0.
INLINE float base_of(const float top) { return top == -INFINITY ? 0 : top; }

// A group's part of the work, where the rows of a key head are the queries of all its heads.
typedef struct {
  int b, key_head, first_row, rows, length;
  int split, begin, end;  // of its keys
} Tile;

// The last tiles start first, since they have most keys.
INLINE Tile tile_of_group(const Sizes* sizes, __global const int* lengths) {
  const uint group = sizes->group, rows = group * (uint)sizes->queries,
      tiles = CEIL_DIV(rows, ROWS);
  const uint index = (uint)get_group_id(0) / SPLITS, key_heads = (uint)sizes->heads / group;
  Tile t;
  t.b = index / tiles / key_heads;
  t.key_head = index / tiles % key_heads;
  t.first_row = (tiles - 1 - index % tiles) * ROWS;
  t.rows = min((uint)ROWS, rows - t.first_row);
  t.length = HAS_LENGTHS ? lengths[t.b] : (int)sizes->keys;
  t.split = (uint)get_group_id(0) % SPLITS;
  const int end = end_of_keys(sizes, (t.first_row + t.rows - 1) / group, t.length);
  const int each = CEIL_DIV(end, KEYS * SPLITS) * KEYS;
  t.begin = t.split * each;
  t.end = min(end, t.begin + each);
  return t;
}

INLINE Row row_of_tile(const Sizes* sizes, __global const Mask* mask, const Tile* t, const int i) {
  const uint group = sizes->group, index = t->first_row + i;
  return row_at(sizes, mask, t->b, t->key_head * group + index % group, index / group, t->length);
}

// One element of a row's result. `top` is a scaled score.
INLINE void store_sum(const Sizes* sizes, __global Element* y, __global float* partials,
                      const Tile* t, const Row* row, const int column, const float sum,
                      const float top, const float total) {
#if SPLITS == 1
  y[OFFSET_OF(sizes->y, t->b, row->head, row->query) + column] =
      narrow(total == 0 ? 0 : sum / total);
#else
  const int index = (t->b * (int)sizes->heads + row->head) * (int)sizes->queries + row->query;
  partials += (index * SPLITS + t->split) * (VALUE_DEPTH + 2);
  partials[column] = sum;
  if (column == 0) {
    partials[VALUE_DEPTH] = top;
    partials[VALUE_DEPTH + 1] = total;
  }
#endif
}

#if SPLITS > 1
KERNEL(MERGE_GROUP) merge(ATTENTION_PARAMETERS) {
  const uint index = get_group_id(0), queries = sizes.queries, heads = sizes.heads;
  partials += index * SPLITS * (VALUE_DEPTH + 2);
  y += OFFSET_OF(sizes.y, index / queries / heads, index / queries % heads, index % queries);
  LET_NEXT_START();
  AWAIT_EARLIER();
  for (int column = get_local_id(0); column < VALUE_DEPTH; column += MERGE_GROUP) {
    // Every load is under way before the first is needed.
    float sums[SPLITS], tops[SPLITS], totals[SPLITS], top = -INFINITY, sum = 0, total = 0;
    UNROLLED for (int i = 0; i < SPLITS; ++i) {
      sums[i] = partials[i * (VALUE_DEPTH + 2) + column];
      tops[i] = partials[i * (VALUE_DEPTH + 2) + VALUE_DEPTH];
      totals[i] = partials[i * (VALUE_DEPTH + 2) + VALUE_DEPTH + 1];
    }
    UNROLLED for (int i = 0; i < SPLITS; ++i) top = fmax(top, tops[i]);
    UNROLLED for (int i = 0; i < SPLITS; ++i) {
      const float weight = exp(tops[i] - base_of(top));
      sum += weight * sums[i];
      total += weight * totals[i];
    }
    y[column] = narrow(total == 0 ? 0 : sum / total);
  }
}
#endif
