#include "kernels/matmul/quantized/statement.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"
#include "kernels/core/number.h"
#include "kernels/matmul/quantized/quantized.h"

namespace hone {
namespace {

using Packing = Quantized::Packing;

template <typename... Parts>
absl::Status Refusal(const Parts&... parts) {
  return InvalidArgument("matmul: ", parts...);
}

template <typename T>
T ValueOr(const ProblemSpec& spec, absl::string_view name, T absent) {
  return spec.IsSet(name) ? spec.Get<T>(name) : absent;
}

int64_t DepthOf(const Shape& a) { return a.empty() ? 0 : a.back(); }

// The shape that has a scale for each group of each column. The problem may be invalid.
Shape FullScalesShape(const ProblemSpec& spec) {
  const Shape& b = spec.Get<Shape>("b-shape");
  const int64_t k = DepthOf(spec.Get<Shape>("a-shape"));
  const int64_t group = ValueOr<int64_t>(spec, "b-group", 0);
  const int64_t groups = group > 0 && k > 0 ? (k - 1) / group + 1 : 1;
  if (b.size() < 2) return {};
  if (b.size() > 2) return {b[0], groups, kPanelWidth};
  return spec.Get<bool>("transpose-b") ? Shape{b[0], groups} : Shape{groups, b[1]};
}

absl::Status ReadFormat(const ProblemSpec& spec, int64_t k, Quantized& q) {
  const int64_t bits = ValueOr<int64_t>(spec, "b-bits", 8);
  if (bits != 4 && bits != 8) return Refusal("--b-bits is ", bits, ", but it must be 4 or 8");
  q.bits = static_cast<int>(bits);
  q.words = CeilDiv(k, 32) * bits;

  const int64_t whole = RoundUp(std::max<int64_t>(k, 1), 16);
  const int64_t group = ValueOr(spec, "b-group", whole);
  if (group <= 0 || (group % 16 != 0 && group != k))
    return Refusal("--b-group is ", group, ", but it must be a positive multiple of 16");
  q.group = group >= k ? whole : group;
  q.groups = CeilDiv(whole, q.group);

  if (const auto* packing = spec.Find<std::string>("b-packing")) {
    if (*packing != "pairs" && *packing != "panels")
      return Refusal("--b-packing is '", *packing, "', but it must be pairs or panels");
    q.packing = *packing == "pairs" ? Packing::kPairs : Packing::kPanels;
  }
  return absl::OkStatus();
}

// Gives the shape that B would have with a code in each element.
absl::StatusOr<Shape> ReadCodes(const ProblemSpec& spec, const TensorSpec& b, int64_t k,
                                Quantized& q) {
  if (b.dtype != DType::kU8 && b.dtype != DType::kI8) {
    return Refusal("a quantised B must hold uint8 or int8 codes, and come with --b-scales");
  }
  q.is_signed = b.dtype == DType::kI8;
  const bool transposed = spec.Get<bool>("transpose-b");
  if (q.packing == Packing::kPanels) {
    if (q.is_signed || transposed || q.a)
      return Refusal("--b-packing panels needs a uint8 B, a float A and no --transpose-b");
    if (b.shape.size() != 3 || b.shape[1] != q.words || b.shape[2] != kWordRowBytes) {
      return Refusal("B is ", FormatShape(b.shape), ", but in panels, with K of ", k,
                     ", it must be N/16 x ", q.words, " x ", kWordRowBytes);
    }
    q.codes = {1, q.panel_bytes(), kWordRowBytes, 4};
    return Shape{k, b.shape[0] * kPanelWidth};
  }
  if (b.shape.size() != 2)
    return Refusal("B is ", FormatShape(b.shape), ", but a quantised B must be a matrix");
  const int64_t pitch = b.shape[1];
  q.codes = transposed ? Quantized::Table{1, kPanelWidth * pitch, 1, pitch}
                       : Quantized::Table{1, kPanelWidth, pitch, 1};
  if (q.packing == Packing::kNone) return b.shape;
  if (q.bits != 4 || !transposed)
    return Refusal("--b-packing pairs needs --b-bits 4 and --transpose-b");
  // ONNX pads a row to whole groups.
  const int64_t stated = ValueOr(spec, "b-group", q.group);
  if (pitch != CeilDiv(k, 2) && 2 * pitch != q.groups * (q.groups > 1 ? q.group : stated)) {
    return Refusal("B is ", FormatShape(b.shape), ", but in pairs, with K of ", k,
                   ", it must be N x ", CeilDiv(k, 2));
  }
  return Shape{b.shape[0], k};
}

absl::StatusOr<Quantized::Table> TableOf(const ProblemSpec& spec, const Matmul& p,
                                         const Quantized& q, absl::Span<const TensorSpec> inputs,
                                         size_t index, bool may_span_groups) {
  const Shape &shape = inputs[index].shape, full = FullScalesShape(spec);
  if (p.k == 0 && ElementCount(shape) == 0) return Quantized::Table{index};
  if (q.packing == Packing::kPanels) {
    if (shape == full) return Quantized::Table{index, q.groups * kPanelWidth, kPanelWidth, 1};
  } else if (shape == full) {
    return spec.Get<bool>("transpose-b")
               ? Quantized::Table{index, kPanelWidth * q.groups, 1, q.groups}
               : Quantized::Table{index, kPanelWidth, p.n, 1};
  } else if (q.groups == 1 || may_span_groups) {
    if (ElementCount(shape) == 1) return Quantized::Table{index};
    if (shape == Shape{p.n}) return Quantized::Table{index, kPanelWidth, 0, 1};
  }
  return Refusal("the ", inputs[index].name, " are ", FormatShape(shape), ", but with N of ", p.n,
                 " and K of ", p.k, " in ", q.groups, q.groups == 1 ? " group" : " groups",
                 " they must be ", FormatShape(full),
                 spec.IsSet("b-group") ? "" : ". Did you mean to give --b-group?");
}

absl::StatusOr<Quantization> QuantizationOf(const ProblemSpec& spec, absl::string_view prefix,
                                            DType dtype) {
  const double scale = ValueOr(spec, absl::StrCat(prefix, "scale"), 1.0 / 16);
  const auto zero = ValueOr<int64_t>(spec, absl::StrCat(prefix, "zero-point"), 0);
  HONE_RETURN_IF_ERROR(CheckFinite(absl::StrCat("matmul: --", prefix, "scale"), scale));
  if (scale < 0x1p-126)
    return Refusal("--", prefix, "scale is ", scale, ", but it must be a normal f32 above 0");
  if (zero < LowestOf(dtype) || zero > HighestOf(dtype)) {
    return Refusal("--", prefix, "zero-point is ", zero, ", but ", NameOf(dtype), " holds ",
                   LowestOf(dtype), " to ", HighestOf(dtype));
  }
  return Quantization{scale, static_cast<int>(zero)};
}

absl::Status ReadTypeOfA(const ProblemSpec& spec, DType dtype, Quantized& q) {
  if (IsFloat(dtype)) {
    for (const char* name : {"scale", "zero-point", "out-scale", "out-zero-point"}) {
      if (spec.IsSet(name))
        return Refusal("--", name, " is for an integer A, but the dtype is ", NameOf(dtype));
    }
    q.rounds_a = spec.Get<bool>("quantize-a");
    return absl::OkStatus();
  }
  if (spec.Get<bool>("quantize-a"))
    return Refusal("--quantize-a is for a float A, but the dtype is ", NameOf(dtype));
  if (q.groups > 1)
    return Refusal("--b-group makes ", q.groups, " groups, but an integer A needs one");
  HONE_ASSIGN_OR_RETURN(q.a, QuantizationOf(spec, "", dtype));
  if (!spec.IsSet("out-scale"))
    return spec.IsSet("out-zero-point") ? Refusal("--out-zero-point needs --out-scale")
                                        : absl::OkStatus();
  if (spec.IsSet("residual-shape"))
    return Refusal("--out-scale makes the result an integer, so it cannot have a residual");
  HONE_ASSIGN_OR_RETURN(q.out, QuantizationOf(spec, "out-", dtype));
  return absl::OkStatus();
}

}  // namespace

bool IsQuantized(const ProblemSpec& spec) {
  constexpr const char* kNames[] = {"b-scales-shape", "b-zeros-shape", "b-bits",
                                    "b-group",        "b-packing",     "scale",
                                    "zero-point",     "out-scale",     "out-zero-point"};
  const DType dtype = spec.Get<DType>("dtype"), b = ValueOr(spec, "b-dtype", dtype);
  return !IsFloat(dtype) || !IsFloat(b) || spec.Get<bool>("quantize-a") ||
         std::ranges::any_of(kNames, [&](const char* name) { return spec.IsSet(name); });
}

void ExpandQuantized(ProblemSpec& spec) {
  if (!spec.IsSet("b-dtype")) spec.Set("b-dtype", DType::kI8);
  if (!spec.IsSet("b-scales-shape")) spec.Set("b-scales-shape", FullScalesShape(spec));
  spec.Set("constant-b", {}).Set("tf32", {});
}

void AbbreviateQuantized(ProblemSpec& spec) {
  if (spec.Get<DType>("b-dtype") == DType::kI8) spec.Set("b-dtype", {});
  if (spec.Get<Shape>("b-scales-shape") == FullScalesShape(spec)) spec.Set("b-scales-shape", {});
}

absl::StatusOr<Matmul> QuantizedMatmulFrom(ProblemSpec& spec, absl::Span<TensorSpec> inputs) {
  if (spec.Get<bool>("transpose-a")) return Refusal("--transpose-a cannot go with a quantised B");
  const int64_t k = DepthOf(inputs[0].shape);
  Quantized q;
  HONE_RETURN_IF_ERROR(ReadFormat(spec, k, q));
  HONE_RETURN_IF_ERROR(ReadTypeOfA(spec, inputs[0].dtype, q));
  std::vector<TensorSpec> unpacked(inputs.begin(), inputs.end());
  HONE_ASSIGN_OR_RETURN(unpacked[1].shape, ReadCodes(spec, inputs[1], k, q));
  HONE_ASSIGN_OR_RETURN(Matmul matmul, Matmul::From(spec, unpacked));
  q.panels = CeilDiv(matmul.n, kPanelWidth);

  const bool has_zeros = spec.IsSet("b-zeros-shape");
  const size_t scales = inputs.size() - (has_zeros ? 2 : 1);
  HONE_ASSIGN_OR_RETURN(q.scales, TableOf(spec, matmul, q, inputs, scales, false));
  for (size_t i = 2; i <= scales; ++i) inputs[i].dtype = matmul.real;
  inputs[1].constant = inputs[scales].constant = true;
  if (has_zeros) {
    HONE_ASSIGN_OR_RETURN(q.zeros, TableOf(spec, matmul, q, inputs, scales + 1, true));
    inputs.back().dtype = inputs[1].dtype;
    inputs.back().constant = true;
    // Tensor cores' kernels take them away in bf16.
    if (q.bits == 4) {
      inputs.back().values = {-q.code_offset(), 64};
      inputs.back().values_rule = "a width of 4 bits";
    }
  }
  if (q.bits == 4 && q.packing == Packing::kNone) {
    inputs[1].values = {-q.code_offset(), 15 - q.code_offset()};
    inputs[1].values_rule = "a width of 4 bits";
  }
  spec.Set("b-bits", int64_t{q.bits});
  matmul.quantized = std::make_shared<Quantized>(q);
  return matmul;
}

// How the codes are stored changes only their packing, so it is no part of the key.
void DefineQuantized(const Matmul& matmul, absl::Span<const TensorSpec> inputs,
                     Definition& definition) {
  const Quantized& q = *matmul.quantized;
  definition.variant = kQuantizedVariant;
  std::vector<std::string>& words = definition.key_words;
  words.push_back(absl::StrCat("b-bits=", q.bits));
  if (q.groups > 1) words.push_back(absl::StrCat("b-group=", q.group));
  if (q.zeros) words.emplace_back("b-zeros");
  if (q.rounds_a) words.emplace_back("quantize-a");
  if (q.out) {
    words.emplace_back("out-scale");
    definition.outputs[0] = {inputs[0].dtype, matmul.output_shape, q.out};
  }
  if (inputs[1].values) definition.bytes_packed_away = inputs[1].bytes() / 2;
  // So few rows are a step of a language model, which reads all its other weights before the next.
  definition.is_cold = matmul.batch * matmul.m <= 16;
}

}  // namespace hone
