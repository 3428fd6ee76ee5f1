// Matmul and softmax through oneDNN, version 2 or 3.

#include <algorithm>
#include <cmath>
#include <dnnl.hpp>
#include <unordered_map>
#include <vector>

#include "bench/cpu/library.h"

namespace hone::bench {
namespace {

using dnnl::memory;
using Type = memory::data_type;
using Layout = memory::format_tag;

struct Step {
  dnnl::primitive primitive;
  std::unordered_map<int, memory> arguments;
};

Type TypeOf(Element element) {
  return std::array{Type::f32, Type::f16, Type::bf16, Type::u8}[static_cast<int>(element)];
}

// The reference kernel takes minutes on a large product.
bool IsReference(const dnnl::primitive_desc& choice) {
  return std::string(choice.impl_info_str()).starts_with("ref");
}

Step Matmul(const Job& job, const dnnl::engine& engine) {
  const auto operand = [&](int64_t rows, int64_t columns, bool transposed, void* data) {
    const memory::desc layout = job.batch == 1
                                    ? memory::desc({rows, columns}, TypeOf(job.element),
                                                   transposed ? Layout::ba : Layout::ab)
                                    : memory::desc({job.batch, rows, columns}, TypeOf(job.element),
                                                   transposed ? Layout::acb : Layout::abc);
    return memory(layout, engine, data);
  };
  const memory a = operand(job.m, job.k, job.transpose_a, job.inputs[0]);
  memory b = operand(job.k, job.n, job.transpose_b, job.inputs[1]);
  const memory out = operand(job.m, job.n, false, job.output);
  const memory::dims sizes =
      job.batch == 1 ? memory::dims{job.k, job.n} : memory::dims{job.batch, job.k, job.n};
  const memory::desc wish =
      job.constant_b ? memory::desc(sizes, TypeOf(job.element), Layout::any) : b.get_desc();
#if DNNL_VERSION_MAJOR >= 3
  const dnnl::matmul::primitive_desc choice(engine, a.get_desc(), wish, out.get_desc());
#else
  const dnnl::matmul::primitive_desc choice({a.get_desc(), wish, out.get_desc()}, engine);
#endif
  if (IsReference(choice)) throw std::exception();
  memory weights = job.constant_b ? memory(choice.weights_desc(), engine) : b;
  if (job.constant_b) dnnl::reorder(b, weights).execute(dnnl::stream(engine), b, weights);
  return {dnnl::matmul(choice),
          {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, weights}, {DNNL_ARG_DST, out}}};
}

Step Softmax(const Job& job, const memory& x, const memory& y) {
  const auto kind = job.log ? dnnl::algorithm::softmax_log : dnnl::algorithm::softmax_accurate;
  const auto inference = dnnl::prop_kind::forward_inference;
#if DNNL_VERSION_MAJOR >= 3
  const dnnl::softmax_forward softmax(
      {x.get_engine(), inference, kind, x.get_desc(), y.get_desc(), 1});
#else
  const dnnl::softmax_v2_forward softmax(dnnl::softmax_v2_forward::primitive_desc(
      {inference, kind, x.get_desc(), y.get_desc(), 1}, x.get_engine()));
#endif
  return {softmax, {{DNNL_ARG_SRC, x}, {DNNL_ARG_DST, y}}};
}

Step Convert(const memory& from, const memory& to, float factor) {
  Step step = {{}, {{DNNL_ARG_SRC, from}, {DNNL_ARG_DST, to}}};
  dnnl::primitive_attr attributes;
  if (factor != 1) {
#if DNNL_VERSION_MAJOR >= 3
    const memory scale({{1}, Type::f32, Layout::a}, from.get_engine());
    *static_cast<float*>(scale.get_data_handle()) = factor;
    attributes.set_scales_mask(DNNL_ARG_SRC, 0);
    step.arguments[DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC] = scale;
#else
    attributes.set_output_scales(0, {factor});
#endif
  }
  step.primitive = dnnl::reorder(from, to, attributes);
  return step;
}

std::vector<Step> SoftmaxSteps(const Job& job, const dnnl::engine& engine) {
  const auto layout = [&](Type type) {
    return job.inner == 1 ? memory::desc({job.outer, job.width}, type, Layout::ab)
                          : memory::desc({job.outer, job.width, job.inner}, type, Layout::abc);
  };
  const memory x(layout(TypeOf(job.element)), engine, job.inputs[0]);
  const memory y(layout(TypeOf(job.element)), engine, job.output);
  const bool is_quantized = job.element == Element::kU8;
  // Its softmax cannot scale the input before the exponential.
  if (job.variant == "plain")
    return is_quantized ? std::vector<Step>() : std::vector{Softmax(job, x, y)};
  if (job.element == Element::kF32) return {};
  const memory wide(layout(Type::f32), engine);
  return {Convert(x, wide, job.input_scale), Softmax(job, wide, wide),
          Convert(wide, y, is_quantized ? 256 : 1)};
}

Call Sgemm(const Job& job) {
  if (job.element != Element::kF32 || job.batch > 1) return {};
  return {[job] {
    dnnl::sgemm(job.transpose_a ? 'T' : 'N', job.transpose_b ? 'T' : 'N', job.m, job.n, job.k, 1,
                static_cast<const float*>(job.inputs[0]), job.transpose_a ? job.m : job.k,
                static_cast<const float*>(job.inputs[1]), job.transpose_b ? job.k : job.n, 0,
                static_cast<float*>(job.output), job.n);
  }};
}

#if DNNL_VERSION_MAJOR >= 3
HONE_WIDEST_VECTORS float LargestMagnitude(const float* a, int64_t begin, int64_t end) {
  float largest = 0;
#pragma omp simd reduction(max : largest)
  for (int64_t i = begin; i < end; ++i)
    largest = largest > std::abs(a[i]) ? largest : std::abs(a[i]);
  return largest;
}

HONE_WIDEST_VECTORS void Round(const float* a, int64_t begin, int64_t end, float factor, int zero,
                               uint8_t* codes) {
  // Truncating a positive number rounds it down, and a byte drops the 256.
  const float shift = 256.5f + zero;
#pragma omp simd
  for (int64_t i = begin; i < end; ++i) codes[i] = static_cast<int32_t>(a[i] * factor + shift);
}

// Returns the scale. oneDNN has no primitive that finds one.
float RoundA(const Job& job, int zero, uint8_t* codes) {
  constexpr int64_t kPiece = 4096;
  const auto* a = static_cast<const float*>(job.inputs[0]);
  const int64_t count = job.m * job.k;
  float largest = 0;
#pragma omp parallel if (count > kPiece)
  {
#pragma omp for schedule(static) reduction(max : largest)
    for (int64_t i = 0; i < count; i += kPiece) {
      largest = std::max(largest, LargestMagnitude(a, i, std::min(i + kPiece, count)));
    }
#pragma omp for schedule(static) nowait
    for (int64_t i = 0; i < count; i += kPiece) {
      Round(a, i, std::min(i + kPiece, count), 127 / largest, zero, codes);
    }
  }
  return largest / 127;
}

Call QuantizedMatmul(const Job& job) {
  const bool is_float = job.element == Element::kF32, to_unsigned = job.variant == "unsigned";
  if (job.bits != 8 || job.groups > 1 || (is_float ? !job.rounds_a : to_unsigned)) return {};
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  const memory a({{job.m, job.k}, is_float && !to_unsigned ? Type::s8 : Type::u8, Layout::ab},
                 engine, is_float ? DNNL_MEMORY_ALLOCATE : job.inputs[0]);
  memory b({{job.k, job.n}, Type::s8, Layout::ba}, engine, job.inputs[1]);
  const memory out({{job.m, job.n}, Type::f32, Layout::ab}, engine, job.output);
  const memory a_scale({{1}, Type::f32, Layout::a}, engine),
      a_zero({{1}, Type::s32, Layout::a}, engine);
  float* const scale = static_cast<float*>(a_scale.get_data_handle());
  *scale = job.input_scale;
  const int zero = to_unsigned ? 128 : job.input_zero;
  *static_cast<int32_t*>(a_zero.get_data_handle()) = zero;

  dnnl::primitive_attr attributes;
  attributes.set_scales_mask(DNNL_ARG_SRC, 0);
  attributes.set_scales_mask(DNNL_ARG_WEIGHTS, 1 << 1);
  if (zero != 0) attributes.set_zero_points_mask(DNNL_ARG_SRC, 0);
  const Layout layout = job.variant == "special" ? Layout::ba : Layout::any;
  const dnnl::matmul::primitive_desc choice(
      engine, a.get_desc(), {{job.k, job.n}, Type::s8, layout}, out.get_desc(), attributes);
  if (IsReference(choice)) return {};
  std::vector<Step> steps(job.copies,
                          {dnnl::matmul(choice),
                           {{DNNL_ARG_SRC, a},
                            {DNNL_ARG_DST, out},
                            {DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC, a_scale},
                            {DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_SRC, a_zero},
                            {DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS,
                             memory({{job.n}, Type::f32, Layout::a}, engine, job.inputs[2])}}});
  for (Step& step : steps) {
    memory& packed = step.arguments[DNNL_ARG_WEIGHTS] = memory(choice.weights_desc(), engine);
    dnnl::reorder(b, packed).execute(stream, b, packed);
  }
  stream.wait();
  return {[=, engine = engine]() mutable {
    for (const Step& step : steps) {
      if (is_float) *scale = RoundA(job, zero, static_cast<uint8_t*>(a.get_data_handle()));
      step.primitive.execute(stream, step.arguments);
      stream.wait();
    }
  }};
}
#else
Call QuantizedMatmul(const Job&) { return {}; }
#endif

}  // namespace

std::string LibraryVersion() {
  const dnnl::version_t& v = *dnnl::version();
  return std::to_string(v.major) + "." + std::to_string(v.minor) + "." + std::to_string(v.patch);
}

// The variant "special" is sgemm, a softmax in f32 between two conversions, or a product with
// codes that stay N x K. "unsigned" rounds A to u8, and the others to s8.
Call Prepare(const Job& job) {
  if (job.bits != 0) return QuantizedMatmul(job);
  if (job.variant == "unsigned") return {};
  if (!job.is_softmax && job.variant == "special") return Sgemm(job);
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const std::vector<Step> steps =
      job.is_softmax ? SoftmaxSteps(job, engine) : std::vector{Matmul(job, engine)};
  if (steps.empty()) return {};
  return {[engine, steps, stream = dnnl::stream(engine)]() mutable {
    for (const Step& step : steps) step.primitive.execute(stream, step.arguments);
    stream.wait();
  }};
}

}  // namespace hone::bench
