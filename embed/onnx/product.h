// A product of matrices with what follows it, as one call of hone's matmul.

#ifndef HONE_EMBED_ONNX_PRODUCT_H_
#define HONE_EMBED_ONNX_PRODUCT_H_

#include <optional>
#include <vector>

#include "embed/onnx/kernel.h"

namespace hone::onnx {

// What a graph says of it. An operand that it lacks is null.
struct ProductForm {
  bool has_weights() const { return b->is_constant && (scales || b->rank() == 2); }

  std::vector<const Node*> nodes;
  ProblemSpec spec = SpecOf("matmul");  // but for the shapes that a run gives
  const Edge *a = nullptr, *b = nullptr, *bias = nullptr, *residual = nullptr;
  const Edge *scales = nullptr, *zeros = nullptr;  // of a quantised B
  const Edge* y = nullptr;
  int64_t k = Edge::kOpen, n = Edge::kOpen;
};

// The product that `node` computes, with the nodes round it that quantise. Not with its epilogue.
std::optional<ProductForm> FloatProduct(const Node& node);
std::optional<ProductForm> QuantizedProduct(const Node& node);

// B, then any scales and zeros, as the form's `spec` has them.
std::vector<Tensor> WeightsOf(const ProductForm& form);

class Product {
 public:
  explicit Product(ProductForm form) : form_(std::move(form)) {}

  const ProductForm& form() const { return form_; }

  // What every size of it has in common. An error if hone does not take the product.
  absl::StatusOr<std::string> Details() const;

  // For a form that has weights.
  absl::Status Load(const Planner& planner);

  // The result is the form's `y`, or a temporary if that is null.
  absl::StatusOr<Tensor> Run(Invocation& call) const;

 private:
  ProblemSpec SpecForOneRow() const;
  absl::StatusOr<Shape> ShapeOfProduct(const Shape& a, const Shape& b) const;

  const ProductForm form_;
  Kernel kernel_;
  std::optional<Tensor> unpacked_b_;
};

}  // namespace hone::onnx

#endif  // HONE_EMBED_ONNX_PRODUCT_H_
