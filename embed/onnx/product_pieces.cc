// Finds products, and the scale, bias, activation and residual that follow each.

#include <algorithm>
#include <deque>

#include "base/status.h"
#include "embed/onnx/activation.h"
#include "embed/onnx/product.h"

namespace hone::onnx {
namespace {

// There are several only if they share a node that quantises their A.
struct Products final : Piece {
  absl::Status Load() override {
    if (!has_weights) return absl::OkStatus();
    for (Product& product : products) {
      const ProductForm& form = product.form();
      for (const Edge* edge : {form.a, form.bias, form.residual}) Keep(edge);
      HONE_RETURN_IF_ERROR(product.Load(*planner));
    }
    return absl::OkStatus();
  }

  absl::Status Run(Invocation& call) const override {
    for (const Product& product : products) HONE_RETURN_IF_ERROR(product.Run(call).status());
    return absl::OkStatus();
  }

  std::deque<Product> products;
};

// Grows a product by the nodes after it.
class Epilogue {
 public:
  Epilogue(ProductForm& form, const Claimed& claimed) : form_(form), claimed_(claimed) {}

  void AddScale() {
    const Node* node = Next("Mul") ? Next("Mul") : Next("Div");
    if (!node || (node->op == "Div" && node->In(0) != form_.y)) return;
    const std::optional<double> number = node->Other(form_.y)->Scalar();
    if (!number || !std::isnormal(*number)) return;
    const double factor = node->op == "Div" ? 1 / *number : *number;
    form_.spec.Set("alpha", form_.spec.Get<double>("alpha") * factor);
    if (form_.bias) form_.spec.Set("beta", form_.spec.Get<double>("beta") * factor);
    Absorb({node});
  }

  void AddBias() {
    const Node* node = Next("Add");
    if (!node || form_.bias) return;
    const Edge* bias = node->Other(form_.y);
    const bool is_row = bias->is_constant && bias->SizeAt(-1) == form_.n &&
                        bias->rank() <= std::max<int64_t>(form_.y->rank(), 1) &&
                        ElementCount(bias->shape.value_or(Shape())) == form_.n;
    if (!is_row || form_.n == Edge::kOpen) return;
    form_.bias = bias;
    Absorb({node});
  }

  void AddActivation() {
    if (const auto found = FindActivation(*form_.y)) {
      form_.spec.Set("activation", found->function.ToString());
      Absorb(found->nodes);
    }
  }

  void AddResidual() {
    const Node* node = Next("Add");
    if (!node) return;
    const Edge* residual = node->Other(form_.y);
    if (residual == form_.y || residual->is_constant || SurelyBroadcast(*residual, *form_.y))
      return;
    form_.residual = residual;
    Absorb({node});
  }

 private:
  static bool SurelyBroadcast(const Edge& x, const Edge& y) {
    const auto agree = [](int64_t a, int64_t b) { return a == b || std::min(a, b) == Edge::kOpen; };
    return x.shape && y.shape && !std::ranges::equal(*x.shape, *y.shape, agree);
  }

  const Node* Next(absl::string_view op) const {
    const Node* node = form_.y->SoleReader(op);
    return claimed_.contains(node) ? nullptr : node;
  }

  void Absorb(const std::vector<const Node*>& nodes) {
    form_.nodes.insert(form_.nodes.end(), nodes.begin(), nodes.end());
    form_.y = nodes.back()->Out();
  }

  ProductForm& form_;
  const Claimed& claimed_;
};

// A residual might depend on another product of the piece, so only a product that is alone has one.
std::optional<ProductForm> WholeProduct(const Node& node, const Claimed& claimed, bool is_alone) {
  std::optional<ProductForm> form = QuantizedProduct(node);
  if (!form) form = FloatProduct(node);
  if (!form || form->y->dtype != DType::kF32) return form;
  Epilogue epilogue(*form, claimed);
  if (!form->spec.IsSet("activation")) {
    epilogue.AddScale();
    epilogue.AddBias();
    epilogue.AddScale();
    epilogue.AddActivation();
  }
  if (is_alone) epilogue.AddResidual();
  return form;
}

// Whether nothing but the piece reads what the node makes.
bool IsPrivate(const Node& node, const Piece& piece) {
  return std::ranges::all_of(node.outputs, [&](const Edge* output) {
    return std::ranges::all_of(output->readers, [&](const Node* reader) {
      return std::ranges::count(piece.nodes, reader) > 0;
    });
  });
}

}  // namespace

std::optional<ProductForm> FloatProduct(const Node& node) {
  const bool is_gemm = node.op == "Gemm" || node.op == "com.microsoft.FusedGemm";
  if (!is_gemm && node.op != "MatMul" && node.op != "com.microsoft.FusedMatMul") return {};
  if (node.In(0)->dtype != DType::kF32 || node.Flag("transBatchA") || node.Flag("transBatchB"))
    return {};
  ProductForm form = {
      .nodes = {&node}, .a = node.In(0), .b = node.In(1), .bias = node.In(2), .y = node.Out()};
  const bool turns_a = node.Flag("transA"), turns_b = node.Flag("transB");
  const auto is_matrices = [&](const Edge* x) {
    return is_gemm || (x->rank() >= 2 && x->rank() <= kMaxRank);
  };
  if (!is_matrices(form.b) || ((turns_a || !form.has_weights()) && !is_matrices(form.a))) return {};
  form.k = form.b->SizeAt(turns_b ? -1 : -2);
  form.n = form.b->SizeAt(turns_b ? -2 : -1);
  form.spec.Set("transpose-a", turns_a).Set("transpose-b", turns_b);
  form.spec.Set("alpha", double{node.Get("alpha", 1.0F)});
  if (form.bias) form.spec.Set("beta", double{node.Get("beta", 1.0F)});
  if (form.has_weights()) form.spec.Set("b-shape", form.b->shape.value()).Set("constant-b", true);
  if (node.op == "com.microsoft.FusedGemm") {
    const std::optional<Activation> activation = FusedActivation(node);
    if (!activation) return {};
    form.spec.Set("activation", activation->ToString());
  }
  return form;
}

std::unique_ptr<Piece> FindProducts(const Node& node, const Claimed& claimed) {
  const Node* quantizer = node.In(0) ? node.In(0)->maker : nullptr;
  if (quantizer && quantizer->op != "DynamicQuantizeLinear") quantizer = nullptr;
  const std::vector<const Node*> hearts = quantizer ? node.In(0)->readers : std::vector{&node};
  auto piece = std::make_unique<Products>();
  for (const Node* heart : hearts) {
    const auto form = heart ? WholeProduct(*heart, claimed, hearts.size() == 1) : std::nullopt;
    if (form && quantizer && form->a != quantizer->In(0)) return nullptr;
    if (!form || (hearts.size() > 1 && form->bias && !form->bias->is_constant)) return nullptr;
    const absl::StatusOr<std::string> details = piece->products.emplace_back(*form).Details();
    if (!details.ok()) return nullptr;
    absl::StrAppend(&piece->details, piece->details.empty() ? "" : " and ", *details);
    piece->nodes.insert(piece->nodes.end(), form->nodes.begin(), form->nodes.end());
    piece->has_weights = form->has_weights();
  }
  if (!quantizer) return piece;
  piece->nodes.push_back(quantizer);
  return IsPrivate(*quantizer, *piece) ? std::move(piece) : nullptr;
}

}  // namespace hone::onnx
