// The activation that the problem names, with its parameters a and b. Comparisons are written so
// that NaN passes through: fmin and fmax would drop it.

INLINE float at_least(const float x, const float low) { return x < low ? low : x; }
INLINE float at_most(const float x, const float high) { return x > high ? high : x; }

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
#elif ACTIVATION_SOFT_RELU
  return at_least(x, 0) + log1p(exp(-fabs(x)));
#elif ACTIVATION_ELU
  return x >= 0 ? x : a * expm1(x);
#elif ACTIVATION_LOGISTIC
  return 1 / (1 + exp(-x));
#elif ACTIVATION_TANH
  return a * tanh(b * x);
#elif ACTIVATION_HARD_SWISH
  return x * (at_most(at_least(x + 3, 0), 6) * (1.0f / 6));
#elif ACTIVATION_GELU
  return 0.5f * x * erfc(-x * M_SQRT1_2_F);
#elif ACTIVATION_SWISH
  return x / (1 + exp(-a * x));
#elif ACTIVATION_GELU_TANH
  return x / (1 + exp2(x * fma(x * x, -0.102943240f, -2.302208198f)));
#endif
}
