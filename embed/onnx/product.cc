#include "embed/onnx/product.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "base/status.h"

namespace hone::onnx {
namespace {

Shape WithoutLeadingOnes(Shape shape) {
  shape.erase(shape.begin(), std::ranges::find_if(shape, [](int64_t size) { return size != 1; }));
  return shape;
}

}  // namespace

ProblemSpec Product::SpecForOneRow() const {
  ProblemSpec spec = form_.spec;
  const int64_t k = std::max<int64_t>(form_.k, 1), n = std::max<int64_t>(form_.n, 1);
  // A transposed A of one row would count as not transposed.
  const bool turns_a = spec.Get<bool>("transpose-a");
  spec.Set("a-shape", turns_a ? Shape{k, 2} : Shape{1, k});
  if (!form_.has_weights())
    spec.Set("b-shape", spec.Get<bool>("transpose-b") ? Shape{n, k} : Shape{k, n});
  if (form_.bias) spec.Set("bias-shape", form_.bias->HasOneElement() ? Shape() : Shape{n});
  if (form_.residual) spec.Set("residual-shape", Shape{turns_a ? 2 : 1, n});
  return spec;
}

absl::StatusOr<std::string> Product::Details() const {
  HONE_ASSIGN_OR_RETURN(const Problem problem, Problem::Create(SpecForOneRow()));
  return problem.key().ToString();
}

absl::Status Product::Load(const Planner& planner) {
  const std::vector<Tensor> weights = WeightsOf(form_);
  std::vector<void*> inputs(2 + !!form_.bias + !!form_.residual);
  inputs[1] = weights[0].data;
  for (size_t i = 1; i < weights.size(); ++i) inputs.push_back(weights[i].data);
  HONE_ASSIGN_OR_RETURN(const bool is_packed, kernel_.Pack(planner, SpecForOneRow(), inputs));
  if (!is_packed) unpacked_b_ = weights[0].Copy();
  return absl::OkStatus();
}

absl::StatusOr<Shape> Product::ShapeOfProduct(const Shape& a, const Shape& b) const {
  if (a.empty() || b.empty()) return InvalidArgument("a scalar cannot be multiplied as a matrix");
  const auto batch = [](const Shape& x) {
    return Shape(x.begin(), x.end() - std::min<size_t>(x.size(), 2));
  };
  HONE_ASSIGN_OR_RETURN(Shape y, Broadcast(batch(a), batch(b)));
  if (a.size() > 1) y.push_back(a.end()[form_.spec.Get<bool>("transpose-a") ? -1 : -2]);
  if (form_.has_weights()) {
    y.push_back(form_.n);
  } else if (b.size() > 1) {
    y.push_back(b.end()[form_.spec.Get<bool>("transpose-b") ? -2 : -1]);
  }
  return y;
}

absl::StatusOr<Tensor> Product::Run(Invocation& call) const {
  const Tensor a = call.In(form_.a);
  const std::optional<Tensor> b = form_.has_weights() ? unpacked_b_ : call.In(form_.b);
  HONE_ASSIGN_OR_RETURN(const Shape shape, ShapeOfProduct(a.shape, b ? b->shape : Shape(1)));
  absl::InlinedVector<void*, 6> inputs = {a.data, b ? b->data : nullptr};

  // With weights, the rows of every matrix of A are one tall matrix, whatever its rank.
  Shape a_shape = a.shape, product = shape, bias_shape;
  if (form_.has_weights() && !form_.spec.Get<bool>("transpose-a")) {
    a_shape = {ElementCount({a.shape.begin(), a.shape.end() - 1}), a.shape.back()};
    product = {a_shape[0], form_.n};
  }
  if (form_.bias) {
    const Tensor bias = call.In(form_.bias);
    bias_shape = WithoutLeadingOnes(bias.shape);
    inputs.push_back(bias.data);
  }
  std::optional<Tensor> residual;
  if (form_.residual) residual = call.In(form_.residual);
  const bool adds = residual && residual->shape == shape, broadcasts = residual && !adds;
  if (adds) inputs.push_back(residual->data);
  inputs.resize(inputs.size() + !!form_.scales + !!form_.zeros);

  Shape key = {adds};
  for (const Shape& part : {a_shape, b ? b->shape : Shape(), bias_shape}) {
    key.push_back(std::ssize(part));
    key.insert(key.end(), part.begin(), part.end());
  }
  const auto state = [&] {
    ProblemSpec spec = form_.spec;
    spec.Set("a-shape", a_shape);
    if (!form_.has_weights()) spec.Set("b-shape", b->shape);
    if (form_.bias) spec.Set("bias-shape", bias_shape);
    if (adds) spec.Set("residual-shape", product);
    return spec;
  };
  const Tensor y = broadcasts ? call.Temporary(shape) : call.Out(form_.y, shape);
  HONE_RETURN_IF_ERROR(kernel_.Run(call, key, state, inputs, y.data));
  if (!broadcasts) return y;

  HONE_ASSIGN_OR_RETURN(const Shape both, Broadcast(shape, residual->shape));
  const Tensor sum = call.Out(form_.y, both);
  Assign(sum, y);
  Accumulate(sum, *residual);
  return sum;
}

}  // namespace hone::onnx
