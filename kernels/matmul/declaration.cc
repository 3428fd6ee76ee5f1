// Matmul as a user states it.

#include "base/status.h"
#include "kernels/matmul/quantized/statement.h"
#include "kernels/matmul/reference.h"

namespace hone {
namespace {

absl::Status ExpandMnk(ProblemSpec& spec) {
  const auto* sizes = spec.Find<Shape>("shape");
  const auto* batch = spec.Find<int64_t>("batch");
  if (spec.IsSet("a-shape") + spec.IsSet("b-shape") != (sizes ? 0 : 2)) {
    return Blame("shape", "matmul needs either a shape MxNxK, or both a-shape and b-shape");
  }
  if (!sizes) {
    if (!batch) return absl::OkStatus();
    return Blame("batch", "batch goes with shape; put it in a-shape and b-shape instead");
  }
  if (sizes->size() != 3) {
    return Blame("shape", absl::StrCat("matmul's shape is MxNxK, not ", FormatShape(*sizes)));
  }
  if (batch && *batch < 0)
    return Blame("batch", absl::StrCat("batch is ", *batch, ", which is negative"));
  if (spec.IsSet("b-packing"))
    return Blame("shape", "a packed B has a shape of its own, so give a-shape and b-shape");
  const int64_t m = (*sizes)[0], n = (*sizes)[1], k = (*sizes)[2];
  const auto stored = [&](bool transposed, int64_t rows, int64_t columns) {
    if (transposed) std::swap(rows, columns);
    return batch ? Shape{*batch, rows, columns} : Shape{rows, columns};
  };
  spec.Set("a-shape", stored(spec.Get<bool>("transpose-a"), m, k));
  const Shape b = stored(spec.Get<bool>("transpose-b"), k, n);
  spec.Set("b-shape", IsQuantized(spec) ? Shape(b.end() - 2, b.end()) : b);
  return absl::OkStatus();
}

absl::Status Expand(ProblemSpec& spec) {
  HONE_RETURN_IF_ERROR(ExpandMnk(spec));
  if (IsQuantized(spec)) ExpandQuantized(spec);
  return absl::OkStatus();
}

void Abbreviate(ProblemSpec& spec) {
  if (IsQuantized(spec)) AbbreviateQuantized(spec);
  if (spec.IsSet("b-packing")) return;
  const Shape a = spec.Get<Shape>("a-shape"), b = spec.Get<Shape>("b-shape");
  const bool batched = a.size() == 3 && b.size() == 3 && a[0] == b[0];
  if (!batched && (a.size() != 2 || b.size() != 2)) return;
  const bool turn_a = spec.Get<bool>("transpose-a"), turn_b = spec.Get<bool>("transpose-b");
  spec.Set("shape",
           Shape{a.end()[turn_a ? -1 : -2], b.end()[turn_b ? -2 : -1], a.end()[turn_a ? -2 : -1]});
  if (batched) spec.Set("batch", a[0]);
  spec.Set("a-shape", {}).Set("b-shape", {});
}

absl::StatusOr<Definition> DefineMatmul(ProblemSpec& spec, absl::Span<TensorSpec> inputs) {
  HONE_ASSIGN_OR_RETURN(Matmul matmul, IsQuantized(spec) ? QuantizedMatmulFrom(spec, inputs)
                                                         : Matmul::From(spec, inputs));
  if (spec.IsSet("activation")) spec.Set("activation", matmul.activation.ToString());
  Definition definition = {.key_sizes = {matmul.batch, matmul.m, matmul.n, matmul.k},
                           .flops = 2.0 * ElementCount(matmul.output_shape) * matmul.k};
  definition.outputs.push_back({matmul.real, matmul.output_shape});
  constexpr absl::string_view kBiasWords[] = {"", "bias=scalar", "bias=column", "bias=row",
                                              "bias=full"};
  const std::pair<bool, absl::string_view> words[] = {
      {matmul.transpose_a, "transpose-a"},
      {matmul.transpose_b && !matmul.quantized, "transpose-b"},
      {matmul.a_matrices < matmul.batch, "broadcast-a"},
      {matmul.b_matrices < matmul.batch, "broadcast-b"},
      {matmul.bias != Matmul::Bias::kNone, kBiasWords[static_cast<int>(matmul.bias)]},
      {matmul.activation.kind != Activation::kIdentity, matmul.activation.name()},
      {matmul.residual.has_value(), "residual"},
      {matmul.tf32, "tf32"},
  };
  for (const auto& [applies, word] : words) {
    if (applies) definition.key_words.emplace_back(word);
  }
  if (matmul.quantized) DefineQuantized(matmul, inputs, definition);
  definition.form = std::move(matmul);
  return definition;
}

}  // namespace

Operator DeclareMatmul() {
  return {
      .name = "matmul",
      .summary = "activation(alpha * A @ B + beta * bias) + residual",
      .example_shape = "128x3072x768",
      .size_names = {"m", "n", "k"},
      .dtypes = {DType::kF32, DType::kF16, DType::kBf16, DType::kQasymm8, DType::kQasymm8Signed},
      .operands =
          {
              {"A", "M x K, with any batch before"},
              {.name = "B",
               .help = "K x N, with any batch before",
               .dtypes = {kProblemDType, DType::kU8, DType::kI8},
               .may_be_constant = true,
               .coded_by = "b-scales"},
              {.name = "bias", .help = "Added to the product; it broadcasts", .optional = true},
              {.name = "residual",
               .help = "Added after the activation; it has the result's shape",
               .optional = true},
              {.name = "b-scales",
               .help = "B holds integer codes, and stands for scale * (code - zero)",
               .optional = true},
              {.name = "b-zeros",
               .help = "The code that stands for 0, for each scale; 0 by default",
               .optional = true,
               .dtypes = {DType::kI8}},
          },
      .results = {"Y"},
      .shorthands =
          {
              {"shape", Attribute::kShape, "MxNxK, in place of the operands' own shapes"},
              {"batch", Attribute::kInteger, "With MxNxK: how many products"},
          },
      .expand = Expand,
      .abbreviate = Abbreviate,
      .attributes =
          {
              {"alpha", Attribute::kReal, "Multiplies the product", 1.0},
              {"beta", Attribute::kReal, "Multiplies the bias", 1.0},
              {"transpose-a", Attribute::kFlag, "A is stored K x M"},
              {"transpose-b", Attribute::kFlag, "B is stored N x K"},
              {"activation", Attribute::kText, "NAME[:a[,b]]: relu, gelu, leaky_relu:0.1, ...",
               "identity"},
              {"input-3d", Attribute::kFlag, "Merge A's two dimensions before K into M"},
              {"output-depth", Attribute::kInteger, "Split the result's M into N x M/N"},
              {"tf32", Attribute::kFlag, "Allow f32 operands to be rounded to TF32"},
              {"b-bits", Attribute::kInteger, "B holds codes of 4 bits, or by default of 8"},
              {"b-group", Attribute::kInteger, "Codes along K that share a scale; by default all"},
              {"b-packing", Attribute::kText, "B's codes are packed in `pairs` or in `panels`"},
              {"quantize-a", Attribute::kFlag, "With codes in B, allow A to be rounded to 8 bits"},
              {"scale", Attribute::kReal, "An integer a in A stands for scale * (a - zero-point)"},
              {"zero-point", Attribute::kInteger, "See --scale; 0 by default"},
              {"out-scale", Attribute::kReal, "With an integer A: the result is of its type too"},
              {"out-zero-point", Attribute::kInteger, "See --out-scale; 0 by default"},
          },
      .define = DefineMatmul,
      .reference = ReferenceMatmul,
      .cases = verify::MatmulCases,
      // Of batch, m, n and k, tiles follow m and n most.
      .size_weights = {0.5, 1.5, 1.5, 1},
      .families = MatmulFamilies(),
  };
}

}  // namespace hone
