// The ways in which a model states a quantised product. ONNX Runtime's own operators are specified
// in its docs/ContribOperators.md.

#include <algorithm>

#include "embed/onnx/product.h"

namespace hone::onnx {
namespace {

// Codes that stand for scale * (code - zero). The zero may be null.
struct Coded {
  const Edge *codes, *scale, *zero;
};

Coded CodedFrom(const Node& node, size_t first) {
  return {node.In(first), node.In(first + 1), node.In(first + 2)};
}

bool IsConstant(const Coded& b) {
  return b.codes->is_constant && b.scale->is_constant && b.scale->dtype == DType::kF32 &&
         (!b.zero || b.zero->is_constant);
}

bool HoldsBytes(const Edge* edge) { return edge->dtype == DType::kU8 || edge->dtype == DType::kI8; }

bool IsAllZero(const Edge* zero) {
  if (!zero) return true;
  const Tensor data = zero->Data();
  return std::count(data.as<char>(), data.as<char>() + data.size(), 0) == data.size();
}

// For a B of bytes, with one scale or with one for each column.
std::optional<ProductForm> WithBytes(const Node& node, const Coded& b) {
  if (!IsConstant(b) || !HoldsBytes(b.codes) || b.codes->rank() != 2 || node.Flag("transA"))
    return {};
  const bool turned = node.Flag("transB");
  ProductForm form = {.nodes = {&node},
                      .a = node.In(0),
                      .b = b.codes,
                      .scales = b.scale,
                      .zeros = IsAllZero(b.zero) ? nullptr : b.zero,
                      .y = node.Out(),
                      .k = b.codes->SizeAt(turned ? 1 : 0),
                      .n = b.codes->SizeAt(turned ? 0 : 1)};
  form.spec.Set("b-shape", b.codes->shape.value()).Set("b-dtype", b.codes->dtype.value());
  form.spec.Set("transpose-b", turned).Set("b-scales-shape", b.scale->shape.value());
  if (form.zeros) form.spec.Set("b-zeros-shape", form.zeros->shape.value());
  return form;
}

// States A, or with the prefix "out-" the result, as an integer. False if hone cannot.
bool SetInteger(ProductForm& form, const Coded& x, const std::string& prefix = "") {
  const std::optional<double> scale = x.scale->Scalar(), zero = x.zero ? x.zero->Scalar() : 0;
  if (!scale || !zero || !HoldsBytes(x.codes)) return false;
  if (!prefix.empty() && x.codes->dtype != form.a->dtype) return false;
  (prefix.empty() ? form.a : form.y) = x.codes;
  form.spec.Set("dtype", x.codes->dtype == DType::kU8 ? DType::kQasymm8 : DType::kQasymm8Signed)
      .Set(prefix + "scale", *scale)
      .Set(prefix + "zero-point", static_cast<int64_t>(*zero));
  return true;
}

// The same for an A that may come from a DynamicQuantizeLinear, whose place hone's rounding takes.
bool SetA(ProductForm& form, const Coded& a) {
  const Node* maker = a.codes->maker;
  if (!maker || maker->op != "DynamicQuantizeLinear") return SetInteger(form, a);
  form.a = maker->In(0);
  form.spec.Set("quantize-a", true);
  return a.scale == maker->Out(1) && a.zero == maker->Out(2);
}

// Its sums are cast to floats, and multiplied by the product of the two scales.
std::optional<ProductForm> MatMulInteger(const Node& node) {
  const Node* cast = node.Out()->SoleReader("Cast");
  const Node* scaled = cast ? cast->Out()->SoleReader("Mul") : nullptr;
  const Node* scales = scaled ? scaled->Other(cast->Out())->PrivateMaker("Mul") : nullptr;
  if (!scales) return {};
  const Edge* b_scale = scales->In(scales->In(1)->is_constant ? 1 : 0);
  std::optional<ProductForm> form = WithBytes(node, {node.In(1), b_scale, node.In(3)});
  if (!form || b_scale->rank() > 1 ||
      !SetA(*form, {node.In(0), scales->Other(b_scale), node.In(2)}))
    return {};
  form->nodes.insert(form->nodes.end(), {cast, scales, scaled});
  form->y = scaled->Out();
  return form;
}

std::optional<ProductForm> MatMulIntegerToFloat(const Node& node) {
  std::optional<ProductForm> form = WithBytes(node, {node.In(1), node.In(3), node.In(5)});
  if (!form || !SetA(*form, {node.In(0), node.In(2), node.In(4)})) return {};
  form->bias = node.In(6);
  return form;
}

std::optional<ProductForm> DynamicQuantizeMatMul(const Node& node) {
  std::optional<ProductForm> form = WithBytes(node, CodedFrom(node, 1));
  if (!form) return {};
  form->spec.Set("quantize-a", true);
  form->bias = node.In(4);
  return form;
}

std::optional<ProductForm> QLinearMatMul(const Node& node) {
  std::optional<ProductForm> form = WithBytes(node, CodedFrom(node, 3));
  const bool fits = form && SetInteger(*form, CodedFrom(node, 0)) &&
                    SetInteger(*form, {node.Out(), node.In(6), node.In(7)}, "out-");
  return fits ? form : std::nullopt;
}

// A MatMul or Gemm whose B, and perhaps A, is dequantised first, and whose result may be quantised.
std::optional<ProductForm> Dequantized(const Node& node) {
  const Node* weights = node.In(1)->PrivateMaker("DequantizeLinear");
  if (!weights || node.In(0)->dtype != DType::kF32 || weights->Flag("block_size")) return {};
  const bool is_by_column = (weights->Get<int64_t>("axis", 1) % 2 == 0) == node.Flag("transB");
  if (!is_by_column && !weights->In(1)->HasOneElement()) return {};
  std::optional<ProductForm> form = WithBytes(node, CodedFrom(*weights, 0));
  if (!form || node.In(0) == node.In(1)) return {};
  form->nodes.push_back(weights);
  form->spec.Set("alpha", double{node.Get("alpha", 1.0F)});
  if ((form->bias = node.In(2))) form->spec.Set("beta", double{node.Get("beta", 1.0F)});

  const Node* before = node.In(0)->PrivateMaker("DequantizeLinear");
  if (!before || form->bias == node.In(0) || !SetInteger(*form, CodedFrom(*before, 0))) return form;
  form->nodes.push_back(before);
  const Node* after = node.Out()->SoleReader("QuantizeLinear");
  if (after && SetInteger(*form, {after->Out(), after->In(1), after->In(2)}, "out-"))
    form->nodes.push_back(after);
  return form;
}

std::optional<ProductForm> MatMulNBits(const Node& node) {
  const Coded b = CodedFrom(node, 1);
  const auto k = node.Get<int64_t>("K"), n = node.Get<int64_t>("N");
  const auto bits = node.Get<int64_t>("bits", 4), block = node.Get<int64_t>("block_size");
  if (!IsConstant(b) || node.In(4) || (b.zero && b.zero->dtype != DType::kU8)) return {};
  if (block < 16 || (bits != 4 && (bits != 8 || k % block != 0))) return {};
  const int64_t groups = CeilDiv(k, block);
  const auto has_rows_of = [&](const Edge* edge, int64_t size) {
    return !edge || ElementCount(edge->shape.value()) == n * size;
  };
  if (!has_rows_of(b.codes, groups * block * bits / 8) || !has_rows_of(b.scale, groups) ||
      !has_rows_of(b.zero, CeilDiv(groups * bits, 8))) {
    return {};
  }
  ProductForm form = {.nodes = {&node},
                      .a = node.In(0),
                      .b = b.codes,
                      .bias = node.In(5),
                      .scales = b.scale,
                      .zeros = b.zero,
                      .y = node.Out(),
                      .k = k,
                      .n = n};
  form.spec.Set("b-shape", Shape{n, groups * block * bits / 8})
      .Set("b-dtype", b.zero ? DType::kU8 : DType::kI8)
      .Set("transpose-b", true)
      .Set("b-bits", bits)
      .Set("b-group", block)
      .Set("quantize-a", node.Get<int64_t>("accuracy_level") == 4);
  if (bits == 4) form.spec.Set("b-packing", std::string("pairs"));
  if (b.zero) form.spec.Set("b-zeros-shape", Shape{n, groups});
  return form;
}

// A row of them starts at a byte.
Tensor UnpackedZeros(const Tensor& pairs, const Shape& shape) {
  const Tensor zeros = Tensor::Allocate(DType::kU8, shape);
  for (int64_t i = 0; i < zeros.size(); ++i) {
    const int64_t row = i / shape[1], column = i % shape[1];
    const uint8_t pair = pairs.as<uint8_t>()[row * CeilDiv(shape[1], 2) + column / 2];
    zeros.as<uint8_t>()[i] = column % 2 ? pair >> 4 : pair & 15;
  }
  return zeros;
}

}  // namespace

std::optional<ProductForm> QuantizedProduct(const Node& node) {
  constexpr std::pair<absl::string_view, std::optional<ProductForm> (*)(const Node&)> kForms[] = {
      {"MatMulInteger", MatMulInteger},
      {"QLinearMatMul", QLinearMatMul},
      {"MatMul", Dequantized},
      {"Gemm", Dequantized},
      {"com.microsoft.MatMulIntegerToFloat", MatMulIntegerToFloat},
      {"com.microsoft.DynamicQuantizeMatMul", DynamicQuantizeMatMul},
      {"com.microsoft.MatMulNBits", MatMulNBits}};
  for (const auto& [op, read] : kForms) {
    if (node.op != op) continue;
    const std::optional<ProductForm> form = read(node);
    return form && form->k > 0 && form->a->dtype && form->y->dtype ? form : std::nullopt;
  }
  return {};
}

std::vector<Tensor> WeightsOf(const ProductForm& form) {
  std::vector<Tensor> weights;
  for (const Edge* edge : {form.b, form.scales, form.zeros}) {
    if (edge) weights.push_back(edge->Data());
  }
  const bool is_in_pairs = form.spec.IsSet("b-packing");
  if (is_in_pairs && form.zeros)
    weights[2] = UnpackedZeros(weights[2], form.spec.Get<Shape>("b-zeros-shape"));
  if (form.scales && form.spec.Get<DType>("b-dtype") != form.b->dtype) {
    // With no zeros, MatMulNBits takes away half the range. That makes each code a signed one.
    Tensor& codes = weights[0] = weights[0].Copy();
    for (uint8_t& code : absl::MakeSpan(codes.as<uint8_t>(), codes.size()))
      code ^= is_in_pairs ? 0x88 : 0x80;
  }
  return weights;
}

}  // namespace hone::onnx
