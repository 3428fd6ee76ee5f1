// Attention that is one node: ONNX's Attention, and ONNX Runtime's Attention, MultiHeadAttention
// and GroupQueryAttention, which its docs/ContribOperators.md specifies.

#include <algorithm>
#include <cmath>

#include "base/status.h"
#include "embed/onnx/attention.h"
#include "embed/onnx/key_cache.h"
#include "embed/onnx/product.h"
#include "kernels/attention/attention.h"

namespace hone::onnx {
namespace {

// As batch x heads x length x depth. With three axes, the heads are side by side in the last.
absl::StatusOr<Tensor> Split(const Tensor& x, int64_t heads) {
  if (x.rank() == 4) return x;
  if (x.rank() != 3 || heads < 1 || x.shape[2] % heads != 0)
    return InvalidArgument(FormatShape(x.shape), " cannot be cut into ", heads, " heads");
  Tensor split = x;
  split.shape = {x.shape[0], heads, x.shape[1], x.shape[2] / heads};
  split.strides = {x.strides[0], split.shape[3], x.strides[1], 1};
  return split;
}

// Whether an attribute asks for nothing that hone lacks. ONNX Runtime shows those with defaults
// too.
bool IsIdle(const std::string& name, const Node::Attribute& value) {
  static const auto& idle =
      *new std::map<std::string, Node::Attribute>{{"causal", 1L},
                                                  {"do_rotary", 0L},
                                                  {"k_quant_type", "NONE"},
                                                  {"left_window_size", -1L},
                                                  {"local_window_size", -1L},
                                                  {"past_present_share_buffer", 0L},
                                                  {"qk_matmul_output_mode", 0L},
                                                  {"qk_output", 0L},
                                                  {"right_window_size", -1L},
                                                  {"sliding_window_cache", 0L},
                                                  {"smooth_softmax", -1L},
                                                  {"softcap", 0.0F},
                                                  {"v_quant_type", "NONE"}};
  return idle.contains(name) && idle.at(name) == value;
}

class AttentionNode : public Piece {
 public:
  explicit AttentionNode(const Node& node) : node_(node) { nodes = {&node}; }

  // Whether hone has all that the node asks for.
  virtual bool Match() = 0;

 protected:
  // Whether the node keeps to its first few inputs and outputs, and has no attribute but those that
  // are `understood` and those that are idle.
  bool UsesOnly(size_t inputs, size_t outputs, const std::set<std::string>& understood) const {
    for (size_t i = inputs; i < node_.inputs.size(); ++i) {
      if (node_.In(i)) return false;
    }
    for (size_t i = outputs; i < node_.outputs.size(); ++i) {
      if (node_.Out(i)) return false;
    }
    return std::ranges::all_of(node_.attributes, [&](const auto& attribute) {
      return understood.contains(attribute.first) || attribute.first == "scale" ||
             IsIdle(attribute.first, attribute.second);
    });
  }

  // The depth of an input's heads, which must be known to be within hone's limit.
  bool HasShallowHeads(const Edge* x, int64_t heads) {
    const int64_t width = x ? x->SizeAt(-1) : 0;
    const int64_t depth = width > 0 && x->rank() == 3 ? width / std::max<int64_t>(heads, 1) : width;
    absl::StrAppend(&details, details.empty() ? "" : ", ", heads, " heads of ", depth);
    return depth > 0 && depth <= Attention::kMostDepth && x->rank() >= 3 && x->rank() <= 4;
  }

  std::optional<Tensor> In(const Invocation& call, size_t index) const {
    return node_.In(index) ? std::optional(call.InAsDeclared(node_.In(index))) : std::nullopt;
  }

  absl::StatusOr<Heads> HeadsOf(const Tensor& q, const Tensor& k, const Tensor& v, int64_t heads,
                                int64_t key_heads) const {
    HONE_ASSIGN_OR_RETURN(Tensor queries, Split(q, heads));
    HONE_ASSIGN_OR_RETURN(Tensor keys, Split(k, key_heads));
    HONE_ASSIGN_OR_RETURN(Tensor values, Split(v, key_heads));
    Heads all = {std::move(queries), std::move(keys), std::move(values)};
    if (const auto scale = node_.Get<float>("scale"); scale != 0) all.scale = scale;
    return all;
  }

  // Puts the past, which is in two inputs from `first` on, before K and V. They are outputs 1
  // and 2.
  absl::Status AddPast(Invocation& call, size_t first, Heads& heads) const {
    heads.offset = 0;
    for (const size_t i : {0, 1}) {
      const std::optional<Tensor> past = In(call, first + i);
      if (!past && !node_.Out(1 + i)) continue;
      Tensor& x = i == 0 ? heads.k : heads.v;
      HONE_ASSIGN_OR_RETURN(x, Joined(call, past, x, node_.Out(1 + i)));
      if (past) heads.offset = past->shape[2];
    }
    return absl::OkStatus();
  }

  // ONNX Runtime's two masks. `padding` has a length, and perhaps a start, for each of the batch,
  // or else is not 0 where a key is seen.
  absl::Status AddMasks(Invocation& call, std::optional<Tensor> padding,
                        const std::optional<Tensor>& bias, Heads& heads) const {
    heads.mask = bias;
    if (!padding) return absl::OkStatus();
    const Shape scores = heads.ScoresShape();
    const int64_t batch = scores[0], keys = scores[3];
    if (padding->rank() == 1) {
      if (padding->size() != batch && padding->size() != 2 * batch)
        return InvalidArgument("there are ", padding->size(), " lengths for a batch of ", batch);
      const Tensor ends = *std::exchange(padding, call.Temporary({batch, keys}, DType::kI32));
      for (int64_t i = 0; i < batch * keys; ++i) {
        const int32_t* end = ends.as<int32_t>() + i / keys;
        padding->as<int32_t>()[i] =
            i % keys < *end && (ends.size() == batch || i % keys >= end[batch]);
      }
    }
    const Shape& stored = padding->shape;
    const Tensor seen =
        padding->Reshaped({stored[0], 1, stored.size() > 2 ? stored[1] : 1, stored.back()});
    HONE_ASSIGN_OR_RETURN(const Shape shape, Broadcast(seen.shape, bias ? bias->shape : Shape()));
    heads.mask = call.Temporary(shape);
    const float hidden = node_.Get("mask_filter_value", -10000.0F);
    Zip<int32_t>(*heads.mask, seen, [&](float& x, int32_t flag) { x = flag > 0 ? 0 : hidden; });
    if (bias) Accumulate(*heads.mask, *bias);
    return absl::OkStatus();
  }

  static bool IsPadding(const Edge* edge) {
    return !edge || (edge->dtype == DType::kI32 && edge->rank() >= 1 && edge->rank() <= 3);
  }

  absl::Status Finish(Invocation& call, Heads heads) const {
    Shape shape = heads.ResultShape();
    if (heads.heads_last) shape = {shape[0], shape[1], shape[2] * shape[3]};
    return Attend(kernel_, call, std::move(heads), call.Out(node_.Out(), shape));
  }

  const Node& node_;
  const int64_t heads_ = node_.Get("num_heads", node_.Get<int64_t>("q_num_heads"));
  const int64_t key_heads_ = node_.Get("kv_num_heads", heads_);

 private:
  Kernel kernel_;
};

struct Standard final : AttentionNode {
  using AttentionNode::AttentionNode;

  bool Match() override {
    const Edge* mask = node_.In(3);
    return UsesOnly(6, 3, {"is_causal", "q_num_heads", "kv_num_heads", "softmax_precision"}) &&
           HasShallowHeads(node_.In(0), heads_) && HasShallowHeads(node_.In(2), key_heads_) &&
           node_.In(2)->dtype == DType::kF32 && node_.Get("scale", 1.0F) > 0 &&
           (!mask || mask->dtype == DType::kF32 || mask->dtype == DType::kBool);
  }

  absl::Status Run(Invocation& call) const override {
    HONE_ASSIGN_OR_RETURN(Heads heads, HeadsOf(In(call, 0).value(), In(call, 1).value(),
                                               In(call, 2).value(), heads_, key_heads_));
    HONE_RETURN_IF_ERROR(AddPast(call, 4, heads));
    heads.causal = node_.Flag("is_causal");
    heads.heads_last = node_.In(0)->rank() == 3;
    heads.mask = In(call, 3);
    // Keys past the end of a short mask are hidden.
    if (heads.mask && heads.mask->rank() > 0 && heads.mask->shape.back() < heads.k.shape[2]) {
      for (Tensor* x : {&heads.k, &heads.v}) *x = x->Slice(2, 0, heads.mask->shape.back());
    }
    return Finish(call, std::move(heads));
  }
};

struct MultiHead final : AttentionNode {
  using AttentionNode::AttentionNode;

  bool Match() override {
    return UsesOnly(8, 3, {"num_heads", "unidirectional", "mask_filter_value"}) &&
           HasShallowHeads(node_.In(0), heads_) && HasShallowHeads(node_.In(2), heads_) &&
           node_.In(1) && IsPadding(node_.In(4));
  }

  absl::Status Run(Invocation& call) const override {
    Tensor x[] = {In(call, 0).value(), In(call, 1).value(), In(call, 2).value()};
    const std::optional<Tensor> bias = In(call, 3);
    // A K or V that has its heads apart has had its bias.
    for (int64_t i = 0, begin = 0; bias && i < 3 && x[i].rank() == 3; begin += x[i++].shape[2]) {
      if (bias->rank() != 1 || begin + x[i].shape[2] > bias->size())
        return InvalidArgument("the bias, ", FormatShape(bias->shape), ", is too short");
      const Tensor sum = call.Temporary(x[i].shape);
      Assign(sum, x[i]);
      Accumulate(sum, bias->Slice(0, begin, x[i].shape[2]));
      x[i] = sum;
    }
    HONE_ASSIGN_OR_RETURN(Heads heads, HeadsOf(x[0], x[1], x[2], heads_, heads_));
    HONE_RETURN_IF_ERROR(AddPast(call, 6, heads));
    HONE_RETURN_IF_ERROR(AddMasks(call, In(call, 4), In(call, 5), heads));
    heads.causal = node_.Flag("unidirectional") && heads.q.shape[2] > 1;
    if (heads.causal && *heads.offset + heads.q.shape[2] < heads.k.shape[2])
      HONE_RETURN_IF_ERROR(MaskAllButLastQuery(call, heads));
    return Finish(call, std::move(heads));
  }

  // ONNX Runtime lets the last query see every key, even those that come after its place.
  static absl::Status MaskAllButLastQuery(Invocation& call, Heads& heads) {
    const int64_t queries = heads.q.shape[2], keys = heads.k.shape[2];
    HONE_ASSIGN_OR_RETURN(const Shape shape, Broadcast({1, 1, queries, keys},
                                                       heads.mask ? heads.mask->shape : Shape()));
    const Tensor mask = call.Temporary(shape);
    heads.mask ? Assign(mask, *heads.mask) : Fill(mask, 0);
    for (int64_t i = 0, end = *heads.offset + 1; i + 1 < queries; ++i, ++end)
      Fill(mask.Slice(2, i, 1).Slice(3, end, keys - end), -HUGE_VALF);
    heads.mask = mask;
    heads.causal = false;
    return absl::OkStatus();
  }
};

// It makes Q, K and V from its input, with one product.
struct WithWeights final : AttentionNode {
  using AttentionNode::AttentionNode;

  bool Match() override {
    const Node product = {.op = "MatMul", .inputs = {node_.In(0), node_.In(1)}};
    std::optional<ProductForm> form = FloatProduct(product);
    if (!form || !form->has_weights() || heads_ < 1) return false;
    form->nodes = {};
    form->bias = node_.In(2);
    widths = node_.Get("qkv_hidden_sizes", Shape(3, form->n / 3));
    details = projection.emplace(*form).Details().value_or("");
    has_weights = true;
    const auto fits = [&](int64_t width) {
      return width > 0 && width <= heads_ * Attention::kMostDepth;
    };
    return UsesOnly(6, 1,
                    {"num_heads", "unidirectional", "mask_filter_value", "qkv_hidden_sizes"}) &&
           !node_.In(4) && IsPadding(node_.In(3)) && node_.In(0)->rank() == 3 &&
           widths.size() == 3 && std::ranges::all_of(widths, fits) &&
           widths[0] + widths[1] + widths[2] == form->n;
  }

  absl::Status Load() override {
    for (const size_t input : {0, 2, 3, 5}) Keep(node_.In(input));
    return projection->Load(*planner);
  }

  absl::Status Run(Invocation& call) const override {
    HONE_ASSIGN_OR_RETURN(const Tensor all, projection->Run(call));
    HONE_ASSIGN_OR_RETURN(Heads heads,
                          HeadsOf(all.Slice(2, 0, widths[0]), all.Slice(2, widths[0], widths[1]),
                                  all.Slice(2, widths[0] + widths[1], widths[2]), heads_, heads_));
    HONE_RETURN_IF_ERROR(AddMasks(call, In(call, 3), In(call, 5), heads));
    heads.causal = node_.Flag("unidirectional");
    return Finish(call, std::move(heads));
  }

  std::optional<Product> projection;
  Shape widths;
};

struct GroupQuery final : AttentionNode {
  using AttentionNode::AttentionNode;

  bool Match() override {
    const bool is_packed = !node_.In(1);
    return UsesOnly(9, 3,
                    {"num_heads", "kv_num_heads", "do_rotary", "rotary_interleaved",
                     "qk_norm_epsilon"}) &&
           HasShallowHeads(node_.In(0), heads_ + (is_packed ? 2 * key_heads_ : 0)) &&
           node_.In(0)->rank() == 3 && is_packed == !node_.In(2) && key_heads_ > 0 &&
           std::ranges::all_of(
               std::array{3, 4},
               [&](int i) { return !node_.In(i) || node_.In(i)->dtype == DType::kF32; }) &&
           (!node_.Flag("do_rotary") || (node_.In(7) && node_.In(8)));
  }

  absl::Status Run(Invocation& call) const override {
    Tensor q = In(call, 0).value();
    Tensor k = In(call, 1).value_or(q), v = In(call, 2).value_or(q);
    if (!node_.In(1)) {
      const int64_t depth = q.shape[2] / (heads_ + 2 * key_heads_), width = key_heads_ * depth;
      k = q.Slice(2, heads_ * depth, width);
      v = q.Slice(2, heads_ * depth + width, width);
      q = q.Slice(2, 0, heads_ * depth);
    }
    HONE_ASSIGN_OR_RETURN(Heads heads, HeadsOf(q, k, v, heads_, key_heads_));
    const Tensor total = In(call, 6).value();
    if (total.size() != 1) return InvalidArgument("total_sequence_length is not one number");
    KeyCache cache = {.past = {In(call, 3), In(call, 4)},
                      .present = {node_.Out(1), node_.Out(2)},
                      .last_keys = In(call, 5).value(),
                      .total = *total.as<int32_t>()};
    if (node_.Flag("do_rotary"))
      cache.rotary = {In(call, 7).value(), In(call, 8).value(), node_.Flag("rotary_interleaved")};
    HONE_RETURN_IF_ERROR(Append(call, cache, heads));
    return Finish(call, std::move(heads));
  }
};

}  // namespace

std::unique_ptr<Piece> FindAttentionNode(const Node& node, const Claimed& /*claimed*/) {
  std::unique_ptr<AttentionNode> piece;
  if (node.op == "Attention") piece = std::make_unique<Standard>(node);
  if (node.op == "com.microsoft.Attention") piece = std::make_unique<WithWeights>(node);
  if (node.op == "com.microsoft.MultiHeadAttention") piece = std::make_unique<MultiHead>(node);
  if (node.op == "com.microsoft.GroupQueryAttention") piece = std::make_unique<GroupQuery>(node);
  return piece && node.In(0)->dtype == DType::kF32 && piece->Match() ? std::move(piece) : nullptr;
}

}  // namespace hone::onnx
