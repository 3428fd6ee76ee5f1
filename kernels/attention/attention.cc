#include "kernels/attention/attention.h"

#include <cmath>

#include "base/status.h"
#include "kernels/attention/reference.h"
#include "kernels/core/number.h"

namespace hone {
namespace {

template <typename... Parts>
absl::Status AttentionError(const Parts&... parts) {
  return InvalidArgument("attention: ", parts...);
}

absl::Status ExpandSizes(ProblemSpec& spec) {
  const auto* sizes = spec.Find<Shape>("shape");
  const auto* key_heads = spec.Find<int64_t>("kv-heads");
  if (spec.IsSet("q-shape") + spec.IsSet("k-shape") + spec.IsSet("v-shape") != (sizes ? 0 : 3))
    return Blame("shape",
                 "attention needs either a shape BxHxQxKxD, or q-shape, k-shape and v-shape");
  if (!sizes) {
    if (!key_heads) return absl::OkStatus();
    return Blame("kv-heads", "kv-heads goes with shape; otherwise K's own shape gives its heads");
  }
  if (sizes->size() != 5)
    return Blame("shape",
                 absl::StrCat("attention's shape is BxHxQxKxD, not ", FormatShape(*sizes)));
  if (key_heads && *key_heads < 1)
    return Blame("kv-heads",
                 absl::StrCat("kv-heads is ", *key_heads, ", but it must be at least 1"));
  const Shape s = *sizes, keys = {s[0], key_heads ? *key_heads : s[1], s[3], s[4]};
  spec.Set("q-shape", Shape{s[0], s[1], s[2], s[4]}).Set("k-shape", keys).Set("v-shape", keys);
  return absl::OkStatus();
}

void AbbreviateSizes(ProblemSpec& spec) {
  const Shape q = spec.Get<Shape>("q-shape"), k = spec.Get<Shape>("k-shape");
  if (k != spec.Get<Shape>("v-shape")) return;
  spec.Set("shape", Shape{q[0], q[1], q[2], k[2], q[3]});
  if (k[1] != q[1]) spec.Set("kv-heads", k[1]);
  spec.Set("q-shape", {}).Set("k-shape", {}).Set("v-shape", {});
}

// The tensor has at most four axes.
Attention::Strides StridesOf(const TensorSpec& x) {
  int64_t strides[4] = {}, dense = 1;
  for (int64_t i = std::ssize(x.shape) - 1, to = 3; i >= 0; dense *= x.shape[i--], --to)
    strides[to] = x.shape[i] == 1 ? 0 : x.strides.empty() ? dense : x.strides[i];
  return {strides[0], strides[1], strides[2], strides[3]};
}

absl::StatusOr<Attention> FromOperands(absl::Span<const TensorSpec> inputs) {
  Attention a;
  for (const TensorSpec& x : inputs.first(3)) {
    if (x.shape.size() != 4) {
      return AttentionError(x.name, " is ", FormatShape(x.shape),
                            ", but it needs four axes: batch, heads, length and depth");
    }
    if (x.shape[3] < 1 || x.shape[3] > Attention::kMostDepth) {
      return AttentionError(x.name, "'s depth is ", x.shape[3], ", but it must be 1 to ",
                            Attention::kMostDepth);
    }
    const auto [batch, head, row, column] = StridesOf(x);
    if (x.shape[3] > 1 && column != 1)
      return AttentionError(x.name, "'s last stride is ", column, ", but it must be 1");
    a.aligned = a.aligned && (batch | head | row | x.shape[3]) * SizeOf(x.dtype) % 16 == 0;
    for (size_t i = 0; i < x.strides.size(); ++i) a.repeats |= x.shape[i] > 1 && x.strides[i] == 0;
  }
  const Shape &q = inputs[0].shape, &k = inputs[1].shape, &v = inputs[2].shape;
  if (k[0] != q[0] || k[3] != q[3]) {
    return AttentionError("Q is ", FormatShape(q), " and K is ", FormatShape(k), ", so their ",
                          k[0] != q[0] ? "batches" : "depths", " differ");
  }
  if (!std::equal(k.begin(), k.end() - 1, v.begin())) {
    return AttentionError("K is ", FormatShape(k), " and V is ", FormatShape(v),
                          ", but only their depths may differ");
  }
  if (k[1] == 0 ? q[1] != 0 : q[1] % k[1] != 0)
    return AttentionError("K has ", k[1], " heads, which do not divide Q's ", q[1]);
  std::tie(a.batch, a.heads, a.queries, a.depth) = std::tie(q[0], q[1], q[2], q[3]);
  std::tie(a.key_heads, a.keys, a.value_depth) = std::tuple(std::max<int64_t>(k[1], 1), k[2], v[3]);
  std::tie(a.q, a.k, a.v) =
      std::tuple(StridesOf(inputs[0]), StridesOf(inputs[1]), StridesOf(inputs[2]));
  return a;
}

absl::Status AddMask(const TensorSpec& mask, size_t index, Attention& a) {
  const Shape scores = {a.batch, a.heads, a.queries, a.keys};
  const auto broadcasts = [](int64_t size, int64_t whole) { return size == 1 || size == whole; };
  if (mask.shape.size() > 4 ||
      !std::equal(mask.shape.rbegin(), mask.shape.rend(), scores.rbegin(), broadcasts)) {
    return AttentionError("the mask is ", FormatShape(mask.shape),
                          ", which does not broadcast to the scores' ", FormatShape(scores));
  }
  a.mask = index;
  a.mask_strides = StridesOf(mask);
  a.mask_is_bool = mask.dtype == DType::kBool;
  return absl::OkStatus();
}

absl::Status AddLengths(TensorSpec& lengths, size_t index, Attention& a) {
  if (lengths.shape.size() > 1 || ElementCount(lengths.shape) != a.batch) {
    return AttentionError("the key-lengths are ", FormatShape(lengths.shape),
                          ", but there must be one for each of the ", a.batch, " in the batch");
  }
  lengths.values = {0, std::min<int64_t>(a.keys, INT32_MAX)};
  a.lengths = index;
  return absl::OkStatus();
}

absl::StatusOr<Definition> DefineAttention(ProblemSpec& spec, absl::Span<TensorSpec> inputs) {
  HONE_ASSIGN_OR_RETURN(Attention a, FromOperands(inputs));
  for (size_t i = 3; i < inputs.size(); ++i) {
    HONE_RETURN_IF_ERROR(inputs[i].name == "mask" ? AddMask(inputs[i], i, a)
                                                  : AddLengths(inputs[i], i, a));
  }
  a.scale = spec.IsSet("scale") ? spec.Get<double>("scale") : 1 / std::sqrt(a.depth);
  HONE_RETURN_IF_ERROR(CheckFinite("attention: --scale", a.scale));
  a.causal = spec.Get<bool>("causal");
  if (const auto* offset = spec.Find<int64_t>("causal-offset")) {
    if (!a.causal) return AttentionError("--causal-offset goes with --causal");
    a.offset = std::clamp(*offset, -a.queries, a.keys);
  }

  const bool heads_last = spec.Get<bool>("heads-last");
  TensorSpec result = {inputs[0].dtype, {a.batch, a.heads, a.queries, a.value_depth}};
  if (heads_last) std::swap(result.shape[1], result.shape[2]);
  HONE_RETURN_IF_ERROR(CheckShape("attention: the result", result.shape));
  a.y = StridesOf(result);
  if (heads_last) std::swap(a.y.head, a.y.row);

  // The middle query sees about as many keys as the mean one.
  const double scores = 1.0 * a.batch * a.heads * a.queries * a.EndOfKeys(a.queries / 2, a.keys);
  Definition definition = {
      .outputs = {result},
      .key_sizes = {a.batch, a.heads, a.key_heads, a.queries, a.keys, a.depth, a.value_depth},
      .flops = 2 * scores * (a.depth + a.value_depth),
      .exponentials = scores};
  const std::pair<bool, const char*> words[] = {
      {a.causal, "causal"},
      {a.mask.has_value(), a.mask_strides.row ? "mask" : "key-mask"},
      {a.lengths.has_value(), "key-lengths"},
      {heads_last, "heads-last"},
      {!a.aligned, "unaligned"},
      {a.repeats, "repeats"}};
  for (const auto& [applies, word] : words) {
    if (applies) definition.key_words.emplace_back(word);
  }
  definition.form = a;
  return definition;
}

}  // namespace

Operator DeclareAttention() {
  return {
      .name = "attention",
      .summary = "softmax(scale * Q @ K.T + mask) @ V",
      .example_shape = "8x12x512x512x64",
      .dtypes = {DType::kF32, DType::kF16, DType::kBf16},
      .operands =
          {
              {.name = "Q", .help = "Batch x heads x queries x depth", .may_be_strided = true},
              {.name = "K", .help = "Batch x key heads x keys x depth", .may_be_strided = true},
              {.name = "V", .help = "As K, with a depth of its own", .may_be_strided = true},
              {.name = "mask",
               .help =
                   "True where a query sees a key, or floats added to the scores; it broadcasts",
               .optional = true,
               .dtypes = {kProblemDType, DType::kBool},
               .may_be_strided = true},
              {.name = "key-lengths",
               .help = "For each of the batch, how many keys are in use",
               .optional = true,
               .dtypes = {DType::kI32}},
          },
      .results = {"Y"},
      .shorthands =
          {
              {"shape", Attribute::kShape, "BxHxQxKxD, in place of the operands' own shapes"},
              {"kv-heads", Attribute::kInteger,
               "With BxHxQxKxD: the heads of K and V; H by default"},
          },
      .expand = ExpandSizes,
      .abbreviate = AbbreviateSizes,
      .attributes =
          {
              {"scale", Attribute::kReal, "Multiplies the scores; 1 / sqrt(depth) by default"},
              {"causal", Attribute::kFlag, "Query i sees keys up to i + offset"},
              {"causal-offset", Attribute::kInteger, "That offset; keys - queries by default"},
              {"heads-last", Attribute::kFlag, "The result is batch x queries x heads x depth"},
          },
      .define = DefineAttention,
      .reference = ReferenceAttention,
      .cases = verify::AttentionCases,
      // Tiles follow the queries and the depths most.
      .size_weights = {0.5, 0.5, 0.5, 1.5, 1, 3, 3},
      .families = AttentionFamilies(),
  };
}

}  // namespace hone
