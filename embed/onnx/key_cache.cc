#include "embed/onnx/key_cache.h"

#include <algorithm>

#include "base/status.h"

namespace hone::onnx {
namespace {

float* Row(const Tensor& x, int64_t batch, int64_t head, int64_t row) {
  return x.as<float>() + batch * x.strides[0] + head * x.strides[1] + row * x.strides[2];
}

absl::Status CheckPast(const std::optional<Tensor>& past, const Tensor& fresh) {
  const Shape& x = fresh.shape;
  if (!past || (past->rank() == 4 && past->shape == Shape{x[0], x[1], past->shape[2], x[3]}))
    return absl::OkStatus();
  return InvalidArgument("the past is ", FormatShape(past->shape), ", and what is added to it is ",
                         FormatShape(x));
}

// The restrictions let the compiler use vectors.
template <int kStep>
void TurnPairs(const float* __restrict x, const float* __restrict y, const float* cosines,
               const float* sines, int64_t pairs, float* __restrict to_x, float* __restrict to_y) {
  for (int64_t i = 0; i < pairs; ++i) {
    to_x[i * kStep] = x[i * kStep] * cosines[i] - y[i * kStep] * sines[i];
    to_y[i * kStep] = y[i * kStep] * cosines[i] + x[i * kStep] * sines[i];
  }
}

// Copies one head's rows to `to`, which is dense. The first is at `position` in its sequence.
void Place(const Tensor& x, int64_t batch, int64_t head, const Rotary* rotary, int64_t position,
           float* to) {
  const int64_t depth = x.shape[3], pairs = rotary ? rotary->cosines.shape[1] : 0;
  for (int64_t i = 0; i < x.shape[2]; ++i, to += depth) {
    const float* from = Row(x, batch, head, i);
    std::copy(from + 2 * pairs, from + depth, to + 2 * pairs);
    if (!rotary) continue;
    const float* cosines = rotary->cosines.as<float>() + (position + i) * pairs;
    const float* sines = rotary->sines.as<float>() + (position + i) * pairs;
    rotary->interleaved ? TurnPairs<2>(from, from + 1, cosines, sines, pairs, to, to + 1)
                        : TurnPairs<1>(from, from + pairs, cosines, sines, pairs, to, to + pairs);
  }
}

absl::Status Check(const KeyCache& cache, const Heads& heads) {
  const Shape &q = heads.q.shape, &k = heads.k.shape;
  if (heads.v.shape != k || k != Shape{q[0], k[1], q[2], q[3]} || cache.last_keys.size() != q[0])
    return InvalidArgument("Q, K, V and seqlens_k differ in their batch, length or depth");
  HONE_RETURN_IF_ERROR(CheckPast(cache.past[0], heads.k));
  const auto shape = [](const std::optional<Tensor>& x) { return x ? x->shape : Shape(4); };
  if (shape(cache.past[0]) != shape(cache.past[1]))
    return InvalidArgument("the past's keys and values differ in shape");
  const Shape angles = cache.rotary ? cache.rotary->cosines.shape : Shape{INT32_MAX, 0};
  if (angles.size() != 2 || 2 * angles[1] > q[3] ||
      (cache.rotary && cache.rotary->sines.shape != angles)) {
    return InvalidArgument("cos_cache and sin_cache do not suit heads of ", q[3]);
  }
  const bool is_first = cache.total == q[2];
  const int64_t held = shape(cache.past[0])[2];
  for (const int64_t last : absl::MakeSpan(cache.last_keys.as<int32_t>(), q[0])) {
    const int64_t before = is_first ? 0 : last + 1 - q[2];
    if (last < 0 || last >= std::max(cache.total, held) || before < 0 || before > held) {
      return InvalidArgument("seqlens_k holds ", last, ", with ", held, " past keys, ", q[2],
                             " new ones and a total_sequence_length of ", cache.total);
    }
    if (before + q[2] > angles[0])
      return InvalidArgument("cos_cache has ", angles[0], " positions, of ", before + q[2]);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Tensor> Joined(Invocation& call, const std::optional<Tensor>& past,
                              const Tensor& fresh, const Edge* output) {
  HONE_RETURN_IF_ERROR(CheckPast(past, fresh));
  const Shape& x = fresh.shape;
  const int64_t before = past ? past->shape[2] : 0;
  const Tensor all = call.Out(output, {x[0], x[1], before + x[2], x[3]});
  call.Run(x[0] * x[1], [&](int item) {
    const int64_t batch = item / x[1], head = item % x[1];
    if (past) std::copy_n(Row(*past, batch, head, 0), before * x[3], Row(all, batch, head, 0));
    Place(fresh, batch, head, nullptr, 0, Row(all, batch, head, before));
  });
  return all;
}

absl::Status Append(Invocation& call, const KeyCache& cache, Heads& heads) {
  HONE_RETURN_IF_ERROR(Check(cache, heads));
  const int64_t batch = heads.q.shape[0], fresh = heads.q.shape[2], depth = heads.q.shape[3];
  const int64_t key_heads = heads.k.shape[1];
  const int64_t room = std::max(cache.total, cache.past[0] ? cache.past[0]->shape[2] : 0);
  // A first prompt is padded after its end, so it starts at 0 whatever its length.
  const bool is_first = cache.total == fresh;
  const Tensor lengths = call.Temporary({batch}, DType::kI32);
  for (int64_t i = 0; i < batch; ++i)
    lengths.as<int32_t>()[i] = cache.last_keys.as<int32_t>()[i] + 1;

  const Rotary* const rotary = cache.rotary ? &*cache.rotary : nullptr;
  const Tensor q = rotary ? call.Temporary(heads.q.shape) : heads.q;
  const Tensor present[] = {call.Out(cache.present[0], {batch, key_heads, room, depth}),
                            call.Out(cache.present[1], {batch, key_heads, room, depth})};
  const int64_t parts = 2 * key_heads + (rotary ? q.shape[1] : 0);
  call.Run(batch * parts, [&](int item) {
    const int64_t b = item % batch, part = item / batch, which = part / key_heads;
    const int64_t before = is_first ? 0 : lengths.as<int32_t>()[b] - fresh;
    const int64_t head = which < 2 ? part % key_heads : part - 2 * key_heads;
    if (which >= 2) return Place(heads.q, b, head, rotary, before, Row(q, b, head, 0));
    float* const to = Row(present[which], b, head, 0);
    const float* const past = cache.past[which] ? Row(*cache.past[which], b, head, 0) : nullptr;
    if (past != to) {
      std::copy_n(past, before * depth, to);
      std::fill(to + (before + fresh) * depth, to + room * depth, 0);
    }
    Place(which == 0 ? heads.k : heads.v, b, head, which == 0 ? rotary : nullptr, before,
          to + before * depth);
  });
  heads = {.q = q,
           .k = present[0],
           .v = present[1],
           .lengths = lengths,
           .scale = heads.scale,
           .causal = true};
  if (is_first) heads.offset = 0;
  return absl::OkStatus();
}

}  // namespace hone::onnx
