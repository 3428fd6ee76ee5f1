// Attention that is written out: a softmax between two MatMuls, with scales and masks before it,
// and transposes round them all. The transposes become strides.

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/status.h"
#include "embed/onnx/attention.h"
#include "kernels/attention/attention.h"

namespace hone::onnx {
namespace {

// Adding a score to a number below this leaves the number as it was.
constexpr double kAbsorbing = -1e30;
constexpr int kMostSteps = 6;

// A Mul or Div by one element, which a run may work out.
struct Factor {
  const Edge* edge;
  bool divides;
};

// Added to the scores. Or else it is a Where's condition: where it equals `hides`, `fill` is added.
struct Mask {
  const Edge* edge;
  std::optional<float> fill;
  bool hides = false;
};

struct Transposed {
  Tensor View(const Invocation& call) const { return call.InAsDeclared(edge).Permuted(axes); }

  const Edge* edge = nullptr;
  Shape axes;
};

class WrittenAttention final : public Piece {
 public:
  bool Match(const Node& softmax) {
    nodes = {&softmax};
    const auto axis = softmax.Get<int64_t>("axis", softmax.version < 13 ? 1 : -1);
    const Node* scores = Scores(softmax.In(0), kMostSteps);
    const Node* mix = scores ? Mix(softmax.Out()) : nullptr;
    if (!mix) return false;
    rank_ = scores->In(0)->rank();
    if ((rank_ != 3 && rank_ != 4) || (axis != -1 && axis != rank_ - 1)) return false;
    for (const Edge* edge : {scores->In(1), mix->In(1)}) {
      if (edge->rank() != rank_) return false;
    }
    for (const Mask& mask : masks_) {
      if (!mask.edge->shape || mask.edge->rank() > rank_) return false;
    }
    const int64_t depth = std::max(scores->In(0)->SizeAt(-1), scores->In(1)->SizeAt(-2));
    if (std::max(depth, mix->In(1)->SizeAt(-1)) > Attention::kMostDepth) return false;

    q_ = Operand(scores->In(0), true);
    k_ = Operand(scores->In(1), true);
    v_ = Operand(mix->In(1), false);
    std::swap(k_.axes[rank_ - 1], k_.axes[rank_ - 2]);
    y_ = mix->Out();
    const Node* turn = y_->SoleReader("Transpose");
    heads_last_ = turn && std::ranges::equal(turn->Get<Shape>("perm"), kSwapHeads);
    if (heads_last_) y_ = Absorb(turn)->Out();
    details = absl::StrCat(scores->In(0)->SizeAt(-3), " heads of ", depth);
    return true;
  }

  absl::Status Run(Invocation& call) const override {
    Heads heads = {q_.View(call), k_.View(call), v_.View(call)};
    heads.scale = 1;
    heads.heads_last = heads_last_;
    for (const auto [edge, divides] : factors_) {
      const float number = *call.InAsDeclared(edge).as<float>();
      heads.scale = divides ? *heads.scale / number : *heads.scale * number;
    }
    HONE_ASSIGN_OR_RETURN(heads.mask, JoinedMasks(call));
    HONE_RETURN_IF_ERROR(BroadcastAll(heads));
    Shape shape = heads.ResultShape();
    if (rank_ == 3) shape.erase(shape.begin());
    const Tensor y = call.Out(y_, shape);
    const bool is_deep = std::max(heads.q.shape[3], heads.v.shape[3]) > Attention::kMostDepth;
    if (is_deep || heads.q.shape[3] == 0 || y.size() == 0) return InSteps(call, heads, y);
    return Attend(kernels_[0], call, std::move(heads), y);
  }

 private:
  const Node* Absorb(const Node* node) { return nodes.emplace_back(node); }

  // If a Mul or Div by one element makes the edge, notes that, and gives what it scales.
  const Edge* Unscaled(const Edge* edge) {
    const Node* node = edge->PrivateMaker("Mul") ? edge->maker : edge->PrivateMaker("Div");
    if (!node) return nullptr;
    const Edge* factor = node->In(node->op == "Mul" && !node->In(1)->HasOneElement() ? 0 : 1);
    if (!factor->HasOneElement() || factor->rank() > 1 || node->In(0) == node->In(1))
      return nullptr;
    factors_.push_back({factor, node->op == "Div"});
    return Absorb(node)->Other(factor);
  }

  // The MatMul that the edge comes from, through masks and then scales.
  const Node* Scores(const Edge* edge, int steps) {
    const size_t node_count = nodes.size(), factor_count = factors_.size();
    const Edge* bare = edge;
    while (const Edge* before = Unscaled(bare)) bare = before;
    if (const Node* product = bare->PrivateMaker("MatMul")) return Absorb(product);
    nodes.resize(node_count);
    factors_.resize(factor_count);

    const Node* node = edge->PrivateMaker("Add") ? edge->maker : edge->PrivateMaker("Where");
    if (!node || steps == 0) return nullptr;
    const size_t first = node->op == "Add" ? 0 : 1;
    for (const size_t side : {0, 1}) {
      const Edge *scores = node->In(first + side), *other = node->In(first + 1 - side);
      Mask mask = {other};
      if (node->op == "Where") mask = {node->In(0), other->Scalar().value_or(0), side == 1};
      if (scores == other || mask.fill > kAbsorbing) continue;
      if (const Node* product = Scores(scores, steps - 1)) {
        masks_.push_back(mask);
        Absorb(node);
        return product;
      }
    }
    return nullptr;
  }

  // The MatMul that takes the weights. PyTorch's exporter first turns their NaNs to zeros, which is
  // what hone gives a query that sees no key.
  const Node* Mix(const Edge* weights) {
    for (const Node* node : weights->readers) {
      const Node* test = node && node->op == "Where" ? node->In(0)->PrivateMaker("IsNaN") : nullptr;
      if (test && weights->readers.size() == 2 && test->In(0) == weights &&
          node->In(1)->Scalar() == 0 && node->In(2) == weights) {
        Absorb(test);
        return Mix(Absorb(node)->Out());
      }
    }
    const Node* mix = weights->SoleReader("MatMul");
    return mix && mix->In(1) != weights ? Absorb(mix) : nullptr;
  }

  Transposed Operand(const Edge* edge, bool takes_scales) {
    Transposed x = {edge, {0, 1, 2, 3}};
    x.axes.resize(rank_);
    // One node that reads an edge twice would take a step of it twice.
    if (const Node* reader = edge->SoleReader(); reader && reader->In(0) == reader->In(1)) return x;
    for (;;) {
      const Node* turn = x.edge->PrivateMaker("Transpose");
      const Shape order = turn ? turn->Get<Shape>("perm") : Shape();
      if (std::ssize(order) == rank_) {
        for (int64_t& axis : x.axes) axis = order[axis];
        x.edge = Absorb(turn)->In(0);
      } else if (const Edge* before = takes_scales ? Unscaled(x.edge) : nullptr) {
        x.edge = before;
      } else {
        return x;
      }
    }
  }

  absl::StatusOr<std::optional<Tensor>> JoinedMasks(Invocation& call) const {
    if (masks_.empty()) return std::optional<Tensor>();
    if (masks_.size() == 1 && !masks_[0].fill) return call.InAsDeclared(masks_[0].edge);
    Shape shape;
    for (const Mask& mask : masks_) {
      HONE_ASSIGN_OR_RETURN(shape, Broadcast(shape, call.InAsDeclared(mask.edge).shape));
    }
    const Tensor sum = call.Temporary(shape);
    Fill(sum, 0);
    for (const Mask& mask : masks_) {
      const auto choose = [&](float& x, bool is_true) {
        x = is_true == mask.hides ? *mask.fill : x;
      };
      mask.fill ? Zip<bool>(sum, call.InAsDeclared(mask.edge), choose)
                : Accumulate(sum, call.InAsDeclared(mask.edge));
    }
    return sum;
  }

  // MatMul and Add broadcast either operand, and hone's attention only its mask.
  static absl::Status BroadcastAll(Heads& heads) {
    const auto batch = [](const Tensor& x) { return Shape(x.shape.begin(), x.shape.end() - 2); };
    HONE_ASSIGN_OR_RETURN(Shape all, Broadcast(batch(heads.q), batch(heads.k)));
    HONE_ASSIGN_OR_RETURN(all, Broadcast(all, batch(heads.v)));
    all.insert(all.begin(), 2 - all.size(), 1);
    all.insert(all.end(), {heads.q.shape.end()[-2], heads.k.shape.end()[-2]});
    HONE_ASSIGN_OR_RETURN(all, Broadcast(all, heads.mask ? heads.mask->shape : Shape()));
    if (heads.v.shape.end()[-2] != all[3])
      return InvalidArgument("there are ", all[3], " keys, and V is ", FormatShape(heads.v.shape));
    for (Tensor* x : {&heads.q, &heads.k, &heads.v})
      *x = x->BroadcastTo({all[0], all[1], all[x == &heads.q ? 2 : 3], x->shape.back()});
    return absl::OkStatus();
  }

  // For a depth that hone's attention does not take, which only a run may show.
  absl::Status InSteps(Invocation& call, const Heads& heads, const Tensor& y) const {
    const auto multiply = [&](const Kernel& kernel, const Tensor& a, const Tensor& b,
                              const Tensor& product, double alpha) {
      const Tensor dense[] = {call.Temporary(a.shape), call.Temporary(b.shape)};
      Assign(dense[0], a);
      Assign(dense[1], b);
      Shape key = {std::bit_cast<int64_t>(alpha), b.shape[2], b.shape[3]};
      key.insert(key.end(), a.shape.begin(), a.shape.end());
      const auto state = [&] {
        return SpecOf("matmul").Set("a-shape", a.shape).Set("b-shape", b.shape).Set("alpha", alpha);
      };
      return kernel.Run(call, key, state, {dense[0].data, dense[1].data}, product.data);
    };
    const Shape shape = heads.ScoresShape();
    const Tensor scores = call.Temporary(shape), weights = call.Temporary(shape);
    const Tensor mixed = call.Temporary({shape[0], shape[1], shape[2], heads.v.shape[3]});
    HONE_RETURN_IF_ERROR(
        multiply(kernels_[1], heads.q, heads.k.Permuted({0, 1, 3, 2}), scores, *heads.scale));
    if (heads.mask) Accumulate(scores, *heads.mask);
    const auto softmax = [&] { return SpecOf("softmax").Set("shape", shape); };
    HONE_RETURN_IF_ERROR(kernels_[2].Run(call, shape, softmax, {scores.data}, weights.data));
    Zip<float>(weights, weights, [](float& x, float) { x = std::isnan(x) ? 0 : x; });
    HONE_RETURN_IF_ERROR(multiply(kernels_[1], weights, heads.v, mixed, 1));
    Assign(y.Reshaped(heads.ResultShape()), heads_last_ ? mixed.Permuted(kSwapHeads) : mixed);
    return absl::OkStatus();
  }

  int64_t rank_ = 0;
  Transposed q_, k_, v_;
  std::vector<Factor> factors_;
  std::vector<Mask> masks_;  // in the order in which they apply
  const Edge* y_ = nullptr;
  bool heads_last_ = false;
  Kernel kernels_[3];
};

}  // namespace

std::unique_ptr<Piece> FindWrittenAttention(const Node& node, const Claimed& /*claimed*/) {
  if (node.op != "Softmax" || node.In(0)->dtype != DType::kF32) return nullptr;
  auto piece = std::make_unique<WrittenAttention>();
  return piece->Match(node) ? std::move(piece) : nullptr;
}

}  // namespace hone::onnx
