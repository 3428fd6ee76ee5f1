// The online softmax on the sums of tensor-core instructions. A warp has 16 rows. In each piece of
// 8 keys, lane i has keys 2 * (i % 4) and the next, of rows i / 4 and i / 4 + 8.

#define HAS_MASK (BOOL_MASK || FLOAT_MASK)

// Where it can, the scale is left for the exponential's argument, which needs a multiply anyway.
#define SCALES_FIRST (FLOAT_MASK || !USUAL_SCALE)

// Of a lane's two rows. The totals are of its own keys alone.
typedef struct {
  float tops[2], totals[2];
} Softmax;
#define EMPTY_SOFTMAX {{-INFINITY, -INFINITY}, {0, 0}}

INLINE float power_of_two(const float x) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

// The compiler may not fuse this with an addition.
INLINE float rounded_product(const float a, const float b) {
  float product;
  asm("mul.rn.f32 %0, %1, %2;" : "=f"(product) : "f"(a), "f"(b));
  return product;
}

INLINE float of_other_lane(float x, const int distance) {
  asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+f"(x) : "r"(distance));
  return x;
}

// Turns the products of `count` keys from `first` on into weights. A row's earlier sums must then
// be multiplied by its `shrinks`. Unless `is_edge`, every row of the warp ends after these keys.
INLINE void weigh(float* scores, float* shrinks, Softmax* softmax, const int count, const int first,
                  const bool is_edge, const Sizes* sizes, const Row* rows, const float scale) {
  UNROLLED for (int i = 0; SCALES_FIRST && i < count / 2; ++i) scores[i] *= scale;
  if (HAS_MASK || is_edge) {
    const int own = first + get_local_id(0) % 4 * 2;
    UNROLLED for (int i = 0; i < count / 2; ++i)
      scores[i] = masked(scores[i], sizes, rows + i / 2 % 2, own + i / 4 * 8 + i % 2);
  }
  const float factor = SCALES_FIRST ? M_LOG2E_F : M_LOG2E_F * scale;
  UNROLLED for (int r = 0; r < 2; ++r) {
    float tops[2] = {softmax->tops[r], scores[2 * r + 1]};
    UNROLLED for (int i = 0; i < count / 4; ++i)
      tops[i % 2] = fmax(tops[i % 2], scores[i / 2 * 4 + 2 * r + i % 2]);
    float top = fmax(tops[0], tops[1]);
    top = fmax(top, of_other_lane(top, 1));
    top = fmax(top, of_other_lane(top, 2));
    const float base = base_of(top), scaled = rounded_product(base, factor);
    shrinks[r] = power_of_two(SCALES_FIRST ? (softmax->tops[r] - base) * factor
                                           : rounded_product(softmax->tops[r], factor) - scaled);
    softmax->tops[r] = top;
    float totals[2] = {softmax->totals[r] * shrinks[r], 0};
    UNROLLED for (int i = 0; i < count / 4; ++i) {
      float* const score = scores + i / 2 * 4 + 2 * r + i % 2;
      *score = power_of_two(SCALES_FIRST ? (*score - base) * factor : fma(*score, factor, -scaled));
      totals[i % 2] += *score;
    }
    softmax->totals[r] = totals[0] + totals[1];
  }
}

INLINE void shrink_sums(float* sums, const int columns, const float* shrinks) {
  UNROLLED for (int i = 0; i < columns / 2; ++i) sums[i] *= shrinks[i / 2 % 2];
}

// Each four words are the first operand for 16 keys.
INLINE void pack_weights(uint* words, const float* weights, const int count) {
  UNROLLED for (int i = 0; i < count / 4; ++i) words[i] = pack_word(weights + 2 * i);
}

INLINE float total_of_row(const Softmax* softmax, const int r) {
  const float half_total = softmax->totals[r] + of_other_lane(softmax->totals[r], 1);
  return half_total + of_other_lane(half_total, 2);
}
