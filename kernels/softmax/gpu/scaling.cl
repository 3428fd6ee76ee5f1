// The arithmetic that every softmax family shares. With t = pre * x, a row is summarised by a top
// (its largest t, or a little less) and the sum of exp(post * (t - top)).
//
// A top is never below -FLT_MAX. That one rule gives the undefined rows their NaN: only -inf sums to
// 0, while NaN or +inf sums to NaN.

#define SCALING_PARAMETERS float pre, float post, float gain, float offset
#define SCALING {pre, post, post * M_LOG2E_F, gain, offset}

typedef struct {
  float pre;
  float post;
  float rate;    // post * log2(e)
  float gain;    // a stored result is y * gain + offset
  float offset;
} Scaling;

#if VECTOR == 1
typedef float Floats;
#define LOAD_FLOATS(values) ((values)[0])
#define STORE_FLOATS(vector, values) ((values)[0] = (vector))
#else
typedef PASTE(float, VECTOR) Floats;
#define LOAD_FLOATS(values) PASTE(vload, VECTOR)(0, values)
#define STORE_FLOATS(vector, values) PASTE(vstore, VECTOR)(vector, 0, values)
#endif

INLINE Floats widen(const uint* words) {
  float lanes[VECTOR];
  UNROLLED for (int i = 0; i < VECTOR; ++i) lanes[i] = unpack(words, i);
  return LOAD_FLOATS(lanes);
}

INLINE void store_vector(__global Element* to, const Floats vector) {
  float lanes[VECTOR];
  STORE_FLOATS(vector, lanes);
  store_run(to, lanes, VECTOR);
}

#define BLOCK_WORDS (BLOCK * WORDS(VECTOR))

// Fetches the first `count` of BLOCK vectors, `stride` elements apart. Nothing here waits for a
// load, so all are under way together.
INLINE void fetch_block(uint* words, __global const Element* x, const Index stride,
                        const int count) {
  UNROLLED for (int i = 0; i < BLOCK_WORDS; ++i) words[i] = 0;
  UNROLLED for (int i = 0; i < BLOCK; ++i) {
    if (i < count) load_words(words + i * WORDS(VECTOR), x + i * stride, VECTOR);
  }
}

// Gives t, with all but the first `count` vectors masked.
INLINE void widen_block(Floats* t, const uint* words, const int count, const float pre) {
  UNROLLED for (int i = 0; i < BLOCK; ++i) {
    t[i] = widen(words + i * WORDS(VECTOR)) * pre + (i < count ? 0 : -INFINITY);
  }
}

INLINE void load_block(Floats* t, __global const Element* x, const Index stride, const int count,
                       const float pre) {
  uint words[BLOCK_WORDS];
  fetch_block(words, x, stride, count);
  widen_block(t, words, count, pre);
}

INLINE Floats block_max(const Floats* t, Floats top) {
  UNROLLED for (int i = 0; i < BLOCK; ++i) top = fmax(top, t[i]);
  return top;
}

// exp(post * shifted), where the caller has subtracted the top: beta * x alone would lose the low
// bits of large logits.
INLINE float exp_one(const float shifted, const Scaling s) {
#if HAS_PTX
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(shifted * s.rate));
  return result;
#else
  return exp2(shifted * s.rate);
#endif
}

INLINE Floats exp_vector(const Floats shifted, const Scaling s) {
#if HAS_PTX
  float lanes[VECTOR];
  STORE_FLOATS(shifted, lanes);
  UNROLLED for (int i = 0; i < VECTOR; ++i) lanes[i] = exp_one(lanes[i], s);
  return LOAD_FLOATS(lanes);
#else
  return exp2(shifted * s.rate);
#endif
}

// What RESULT needs of a row's sum, and an element's stored result. Both take floats or vectors.
#if LOG
#define NORM(sum, s) ((s).offset - log(sum) * (s).gain)
#define RESULT(shifted, exponential, norm, s) ((shifted) * ((s).post * (s).gain) + (norm))
#elif QUANTIZED
#define NORM(sum, s) ((s).gain / (sum))
#define RESULT(shifted, exponential, norm, s) ((exponential) * (norm) + (s).offset)
#else
#define NORM(sum, s) (1.0f / (sum))
#define RESULT(shifted, exponential, norm, s) ((exponential) * (norm))
#endif

// Kahan's summation: a plain running sum drops the small terms of a wide row.
typedef struct {
  Floats total;
  Floats lost;
} Sum;

INLINE void add_to(Sum* sum, const Floats term) {
  const Floats corrected = term - sum->lost;
  const Floats total = sum->total + corrected;
  sum->lost = (total - sum->total) - corrected;
  sum->total = total;
}
