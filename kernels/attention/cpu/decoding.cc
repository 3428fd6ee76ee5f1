// The `decoding` family: attention of a few queries, at the speed of reading K and V.
//
// A task has the queries of all the heads that share a key head, and one of `split` parts of its
// keys. It reads those in place, a block at a time, and fetches each block of V while it scores the
// block of K. The parts are merged afterwards.

#include "kernels/attention/cpu/attention_plan.h"

namespace hone::cpu {
namespace {

constexpr int64_t kMostRows = 64;
constexpr int64_t kPitch = Attention::kMostDepth;

class DecodingAttentionPlan final : public AttentionPlan {
 public:
  DecodingAttentionPlan(const Problem& problem, const Config& c)
      : AttentionPlan(problem, c),
        keys_(c["keys"]),
        splits_(c["split"]),
        rows_(a_.group() * a_.queries),
        padded_rows_(RoundUp(rows_, 4)),
        score_pitch_(RoundUp(keys_, kWidestVector)),
        state_floats_(padded_rows_ * kPitch + RoundUp(2 * rows_, 16)) {}

  std::string Fingerprint() const override {
    return FingerprintOf(kernels_.score, keys_, splits_, threads_);
  }

 private:
  // A task's state is the sums, the tops and the totals of its rows.
  QueryPanel RowIn(float* state, int64_t row) const {
    float* const tops = state + padded_rows_ * kPitch;
    return {1, tops + row, tops + rows_ + row, state + row * kPitch, a_.value_depth};
  }

  // A thread has a state, Q, the scores and a row of the mask.
  Needs needs() const override {
    return {threads_, state_floats_ + padded_rows_ * (kPitch + score_pitch_) + score_pitch_,
            splits_ > 1 ? a_.batch * a_.key_heads * splits_ * state_floats_ : 0};
  }

  void Execute(const Operands& operands, const Workspace& workspace) const override {
    const int64_t heads = a_.batch * a_.key_heads;
    workspace.For(heads * splits_, [&](int64_t item, int thread) {
      float* const own = workspace.own(thread);
      float* const state = splits_ > 1 ? workspace.shared() + item * state_floats_ : own;
      Attend(operands, item / splits_, item % splits_, state, own + state_floats_);
      if (splits_ == 1) Store(operands, item, state);
    });
    if (splits_ == 1) return;
    workspace.For(heads, [&](int64_t head, int) {
      float* const states = workspace.shared() + head * splits_ * state_floats_;
      for (int64_t row = 0; row < rows_; ++row) Merge(states, row);
      Store(operands, head, states);
    });
  }

  void Attend(const Operands& operands, int64_t head, int64_t split, float* state,
              float* queries) const {
    const int64_t b = head / a_.key_heads, key_head = head % a_.key_heads,
                  length = LengthOf(operands, b);
    const auto head_of = [&](int64_t row) { return key_head * a_.group() + row / a_.queries; };
    float* const scores = queries + padded_rows_ * kPitch;
    float* const mask = scores + padded_rows_ * score_pitch_;
    std::fill_n(state, state_floats_, 0.0f);
    std::fill(queries, mask + score_pitch_, 0.0f);
    for (int64_t row = 0; row < rows_; ++row) {
      pack_.rows({RowOf(operands.inputs[0], a_.q, b, head_of(row), row % a_.queries), 1, a_.depth,
                  true, 0},
                 queries + row * kPitch, 0);
      kernels_.scale(queries + row * kPitch, a_.depth, static_cast<float>(a_.scale));
      *RowIn(state, row).tops = -HUGE_VALF;
    }

    const Range part = Range{0, a_.EndOfKeys(a_.queries - 1, length)}.Part(split, splits_, keys_);
    const auto block_of = [&](size_t input, const Attention::Strides& strides, int64_t depth,
                              int64_t first) {
      if (first >= part.end) return KeyRows();
      return KeyRows{RowOf(operands.inputs[input], strides, b, key_head, first), strides.row,
                     part.From(first, keys_).size(), depth};
    };
    for (int64_t j = part.begin; j < part.end; j += keys_) {
      const KeyRows v = block_of(2, a_.v, a_.value_depth, j);
      kernels_.score(queries, rows_, block_of(1, a_.k, a_.depth, j), v, scores, score_pitch_);
      for (int64_t row = 0; row < rows_; ++row) {
        float* const own = scores + row * score_pitch_;
        if (a_.mask) {
          ReadMask(operands, b, head_of(row), row % a_.queries, {j, j + v.keys}, mask);
          kernels_.add_mask(own, mask, v.keys, a_.mask_is_bool);
        }
        const int64_t seen =
            std::clamp<int64_t>(a_.EndOfKeys(row % a_.queries, length) - j, 0, v.keys);
        std::fill(own + seen, own + score_pitch_, -HUGE_VALF);
        kernels_.weigh_row(RowIn(state, row), own, v.keys);
      }
      kernels_.mix(scores, score_pitch_, rows_, v, block_of(1, a_.k, a_.depth, j + keys_), state);
    }
  }

  // Into the first of the states.
  void Merge(float* states, int64_t row) const {
    const QueryPanel whole = RowIn(states, row);
    for (int64_t split = 1; split < splits_; ++split) {
      const QueryPanel part = RowIn(states + split * state_floats_, row);
      if (*part.totals == 0) continue;
      const float top = std::max(*whole.tops, *part.tops);
      const float shrink = std::exp(*whole.tops - top), share = std::exp(*part.tops - top);
      for (int64_t l = 0; l < a_.value_depth; ++l)
        whole.sums[l] = whole.sums[l] * shrink + part.sums[l] * share;
      *whole.totals = *whole.totals * shrink + *part.totals * share;
      *whole.tops = top;
    }
  }

  void Store(const Operands& operands, int64_t head, float* state) const {
    for (int64_t row = 0; row < rows_; ++row) {
      const QueryPanel whole = RowIn(state, row);
      kernels_.finish(whole.sums, *whole.totals, a_.value_depth,
                      RowOf(operands.outputs[0], a_.y, head / a_.key_heads,
                            head % a_.key_heads * a_.group() + row / a_.queries, row % a_.queries));
    }
  }

  const int64_t keys_, splits_;
  const int64_t rows_, padded_rows_;
  const int64_t score_pitch_, state_floats_;
};

class DecodingAttention final : public Family {
 public:
  DecodingAttention() : Family("decoding", Backend::kCpu) {}

  absl::Status Supports(const Problem& problem, const DeviceInfo&) const override {
    const Attention& a = AttentionOf(problem);
    return Need(a.group() * a.queries <= kMostRows, "it takes up to 64 queries for each key head");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    const Attention& a = AttentionOf(problem);
    Space space(name());
    space.Parameter("isa", IsaChoices(device));
    AddBlockSize(space, "keys", {16, 32, 64, 128}, a.keys);
    return space.Parameter("split", {1, 2, 4, 8, 16, 32})
        .Parameter("threads", ThreadChoices(problem, device))
        .Require("keys are split only into parts that all have work, and 8 tasks a thread at most",
                 [a](const Config& c) {
                   return c["split"] == 1 ||
                          (c["split"] * c["keys"] <= a.keys &&
                           c["split"] * a.batch * a.key_heads <= 8 * c["threads"]);
                 });
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const Attention& a = AttentionOf(problem);
    const int64_t threads = DefaultThreads(problem, device),
                  heads = std::max<int64_t>(1, a.batch * a.key_heads);
    const int64_t split = heads % threads == 0 ? 1 : std::min(4 * threads / heads, a.keys / 256);
    const Config first(name(), {{"isa", IsaChoices(device).front()},
                                {"keys", 32},
                                {"split", SizeUpTo({1, 2, 4, 8, 16, 32}, split)},
                                {"threads", threads}});
    return {first, Config(first).Set("keys", 16), Config(first).Set("keys", 64)};
  }

  Shape Tile(const Config& c) const override { return {4, c["keys"] * c["split"]}; }

  absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const Problem& problem, const Config& config,
                                                 Device& device) const override {
    return CpuPlan::Make<DecodingAttentionPlan>(device, problem, config);
  }
};

}  // namespace

std::unique_ptr<Family> MakeDecodingAttention() { return std::make_unique<DecodingAttention>(); }

}  // namespace hone::cpu
