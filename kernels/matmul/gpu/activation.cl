// The activation that the problem names, with its parameters a and b. Comparisons are written so
// that NaN passes through: fmin and fmax would drop it.

INLINE float at_least(const float x, const float low) { return x < low ? low : x; }
INLINE float at_most(const float x, const float high) { return x > high ? high : x; }

// Both are worked out first. A branch would keep an item's elements from overlapping.
INLINE float pick(const bool first, const float x, const float y) { return first ? x : y; }

// A result of 16 bits hides the last few bits of an f32, so single instructions will do for it.
#define ROUGH (HAS_MMA && ELEMENT_BYTES == 2)

#if ROUGH
#define ROUGH_FUNCTION(name, instruction)                           \
  INLINE float name(const float x) {                                \
    float y;                                                        \
    asm(instruction ".approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));  \
    return y;                                                       \
  }
ROUGH_FUNCTION(rough_exp2, "ex2")
ROUGH_FUNCTION(rough_inverse, "rcp")
#define EXP(x) rough_exp2((x) * M_LOG2E_F)
#define EXP2 rough_exp2
#define DIVIDE(x, y) ((x) * rough_inverse(y))
#else
#define EXP exp
#define EXP2 exp2
#define DIVIDE(x, y) ((x) / (y))
#endif

INLINE float activate(const float x, const float a, const float b) {
#if ACTIVATION_IDENTITY
  return x;
#elif ACTIVATION_ABS
  return fabs(x);
#elif ACTIVATION_SQUARE
  return x * x;
#elif ACTIVATION_SQRT
  return sqrt(x);
#elif ACTIVATION_LINEAR
  return fma(a, x, b);
#elif ACTIVATION_RELU
  return at_least(x, 0);
#elif ACTIVATION_BOUNDED_RELU
  return at_most(at_least(x, 0), a);
#elif ACTIVATION_LU_BOUNDED_RELU
  return at_most(at_least(x, b), a);
#elif ACTIVATION_LEAKY_RELU
  return x > 0 ? x : a * x;
#elif ACTIVATION_SOFT_RELU && ROUGH
  // A minimax fit of log(1 + e) / e, within 1e-5 of itself. A NaN passes through e.
  const float e = EXP(-fabs(x));
  return fma(e, fma(e, fma(e, fma(e, fma(e, fma(e, -0.0247345322f, 0.10359262f), -0.212404192f),
                                  0.326226079f), -0.499539473f), 1.0f), fmax(x, 0.0f));
#elif ACTIVATION_SOFT_RELU
  return at_least(x, 0) + log1p(exp(-fabs(x)));
#elif ACTIVATION_ELU && ROUGH
  // Here and in tanh, the exponential's error would be large beside a result near zero.
  return pick(x < -0.01f, fma(a, EXP(x), -a), x * pick(x < 0, fma(x, a / 2, a), 1.0f));
#elif ACTIVATION_ELU
  return x >= 0 ? x : a * expm1(x);
#elif ACTIVATION_LOGISTIC
  return DIVIDE(1, 1 + EXP(-x));
#elif ACTIVATION_TANH && ROUGH
  const float y = x * (2 * M_LOG2E_F * b);
  return pick(fabs(y) < 0.03f, x * (a * b), fma(-2 * a, rough_inverse(1 + EXP2(y)), a));
#elif ACTIVATION_TANH
  return a * tanh(b * x);
#elif ACTIVATION_HARD_SWISH
  return x * (at_most(at_least(x + 3, 0), 6) * (1.0f / 6));
#elif ACTIVATION_GELU && ROUGH
  // A minimax fit of log2 of the normal distribution's tail. The result's error is within 2e-7
  // plus 1e-5 of itself.
  const float t = fabs(x);
  const float tail = EXP2(fma(t, fma(t, fma(t, fma(t, fma(t, -0.000448595892f, 0.00693142434f),
                                                   -0.0515406835f), -0.460120901f), -1.15086412f),
                                                   -1.0f));
  return fma(t, 0.5f - tail, 0.5f * x);
#elif ACTIVATION_GELU
  return 0.5f * x * erfc(-x * M_SQRT1_2_F);
#elif ACTIVATION_SWISH
  return DIVIDE(x, 1 + EXP(-a * x));
#elif ACTIVATION_GELU_TANH
  return DIVIDE(x, 1 + EXP2(x * fma(x * x, -0.102943240f, -2.302208198f)));
#endif
}
