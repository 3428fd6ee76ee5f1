// The forms of matmul and attention that other libraries share with hone.

#ifndef HONE_BENCH_FORMS_H_
#define HONE_BENCH_FORMS_H_

#include <algorithm>
#include <vector>

#include "kernels/attention/attention.h"
#include "kernels/matmul/quantized/quantized.h"

namespace hone::bench {

inline bool FusesNothing(const Matmul& p) {
  return p.alpha == 1 && p.bias == Matmul::Bias::kNone &&
         p.activation.kind == Activation::kIdentity && !p.residual;
}

// A product of equal batches of floats, with nothing fused, which every library has.
inline bool IsPlainMatmul(const Problem& problem) {
  const Matmul* p = problem.form<Matmul>();
  return p && FusesNothing(*p) && !p->quantized && p->k > 0 && p->a_matrices == p->batch &&
         p->b_matrices == p->batch;
}

// The same, or one product with what a model's layer adds: a bias, and ReLU, GELU or SiLU.
inline bool IsLayer(const Problem& problem) {
  const Matmul* p = problem.form<Matmul>();
  if (!p || p->quantized || p->k == 0 || p->batch > 1) return IsPlainMatmul(problem);
  const Activation::Kind kind = p->activation.kind;
  const bool is_usual = kind == Activation::kIdentity || kind == Activation::kRelu ||
                        kind == Activation::kGelu || kind == Activation::kGeluTanh ||
                        (kind == Activation::kSwish && p->activation.a == 1);
  return p->alpha == 1 && !p->residual && is_usual &&
         (p->bias == Matmul::Bias::kNone || (p->beta == 1 && p->bias_column_stride == 1));
}

// Dense, with no mask but perhaps the causal rule on a square.
inline bool IsPlainAttention(const Problem& problem) {
  const Attention* a = problem.form<Attention>();
  return a && !a->mask && !a->lengths && !a->offset && (!a->causal || a->queries == a->keys) &&
         !problem.spec().Get<bool>("heads-last") &&
         std::ranges::all_of(problem.inputs(),
                             [](const TensorSpec& x) { return x.strides.empty(); });
}

// One product by signed codes with no zeros, with nothing fused and a float result.
inline bool IsPlainQuantized(const Problem& problem) {
  if (problem.variant() != kQuantizedVariant) return false;
  const Matmul& p = MatmulOf(problem);
  const Quantized& q = *p.quantized;
  return FusesNothing(p) && p.batch == 1 && p.k > 0 && q.is_signed && !q.zeros && !q.out;
}

// A as it is, N x K codes in int8, and N x groups scales in f32.
inline std::vector<Bytes> QuantizedInputs(const Problem& problem, absl::Span<const Bytes> inputs) {
  const Matmul& p = MatmulOf(problem);
  const Quantized& q = *p.quantized;
  Bytes codes(p.n * p.k), scales(p.n * q.groups * sizeof(float));
  for (int64_t j = 0; j < p.n; ++j) {
    for (int64_t l = 0; l < p.k; ++l) {
      codes[j * p.k + l] = static_cast<std::byte>(q.Code(inputs[1].data(), l, j));
    }
    for (int64_t g = 0; g < q.groups; ++g) {
      const double scale = LoadElement(p.real, inputs[q.scales.input].data(), q.scales.At(g, j));
      StoreElement(DType::kF32, scale, scales.data(), j * q.groups + g);
    }
  }
  return {inputs[0], std::move(codes), std::move(scales)};
}

}  // namespace hone::bench

#endif  // HONE_BENCH_FORMS_H_
