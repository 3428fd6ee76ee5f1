// The activation that the problem names, with its parameters a and b. Comparisons are written so
// that NaN passes through: fmin and fmax would drop it.

INLINE float at_least(const float x, const float low) { return x < low ? low : x; }
INLINE float at_most(const float x, const float high) { return x > high ? high : x; }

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
ROUGH_FUNCTION(rough_log2, "lg2")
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
  // Near 1, the logarithm's error would be large beside its result.
  const float e = EXP(-fabs(x));
  return at_least(x, 0) + (e < 0.03f ? e * fma(e, fma(e, 1.0f / 3, -0.5f), 1.0f)
                                     : rough_log2(1 + e) * (1 / M_LOG2E_F));
#elif ACTIVATION_SOFT_RELU
  return at_least(x, 0) + log1p(exp(-fabs(x)));
#elif ACTIVATION_ELU && ROUGH
  return x >= 0 ? x : a * (x > -0.03f ? x * fma(x, fma(x, 1.0f / 6, 0.5f), 1.0f) : EXP(x) - 1);
#elif ACTIVATION_ELU
  return x >= 0 ? x : a * expm1(x);
#elif ACTIVATION_LOGISTIC
  return DIVIDE(1, 1 + EXP(-x));
#elif ACTIVATION_TANH && ROUGH
  const float y = b * x;
  return a * (fabs(y) < 0.05f ? y * fma(y * y, -1.0f / 3, 1.0f) : 1 - DIVIDE(2, 1 + EXP(2 * y)));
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
