// The `folded` family: softmax along a long axis with a short inner one. A slab of [width, inner]
// is read as lines of several positions each, which fill whole vectors where `inner` alone would
// not. Between passes, the columns of a line that belong to one row are merged. A thread takes
// whole slabs, or a part of each.

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>

#include "base/status.h"
#include "kernels/backends/cpu/cpu_family.h"
#include "kernels/softmax/cpu/softmax_plan.h"

namespace hone::cpu {
namespace {

constexpr int64_t kMaxFoldedInner = 256;

class FoldedPlan final : public SoftmaxPlan {
 public:
  FoldedPlan(const Problem& problem, const Config& config)
      : SoftmaxPlan(problem, config),
        parts_(config.word("split") == "columns" ? threads_ : 1),
        line_(std::lcm(softmax_.inner, kernels_.lanes) * config["unroll"]),
        keep_(config.word("keep") == "output") {}

  std::string Fingerprint() const override {
    return FingerprintOf(kernels_.strip, threads_, parts_, line_, keep_);
  }

 private:
  // A cache line apart, since threads write them.
  int64_t PieceFloats() const { return RoundUp(3 * line_, 16) + 16; }

  Needs needs() const override {
    const int64_t floats = (parts_ + 1) * PieceFloats();
    return parts_ > 1 ? Needs{threads_, 0, floats} : Needs{threads_, floats};
  }

  // Each part has whole lines. One more piece has what is left of the last line, if anything.
  Strip Piece(const Operands& operands, int64_t slab, int64_t piece, float* scratch) const {
    const int64_t elements = softmax_.width * softmax_.inner;
    const int64_t lines = elements / line_;
    const int64_t first = lines * piece / parts_;
    const int64_t offset = (slab * elements + first * line_) * element_bytes_;
    Strip strip = {.x = operands.inputs[0]->host_data() + offset,
                   .y = operands.outputs[0]->host_data() + offset,
                   .columns = piece < parts_ ? line_ : elements % line_,
                   .width = piece < parts_ ? lines * (piece + 1) / parts_ - first : 1,
                   .stride = line_,
                   .scratch = scratch + piece * PieceFloats(),
                   .kept_stride = line_,
                   .prefetch_bytes = parts_ > 1 ? 0 : elements * element_bytes_};
    if (keep_) strip.kept = reinterpret_cast<float*>(strip.y);
    return strip;
  }

  // Gives every column the total of its row, in the line of scratch at `index`.
  template <class Combine>
  void Merge(float* scratch, int64_t index, double start, Combine combine) const {
    const int64_t rest = softmax_.width * softmax_.inner % line_;
    for (int64_t row = 0; row < softmax_.inner; ++row) {
      const auto each = [&](auto visit) {
        for (int64_t piece = 0; piece <= parts_; ++piece) {
          const int64_t columns = piece < parts_ ? line_ : rest;
          float* line = scratch + piece * PieceFloats() + index * RoundUp(columns, kernels_.lanes);
          for (int64_t j = row; j < columns; j += softmax_.inner) visit(line[j]);
        }
      };
      double total = start;
      each([&](float value) { total = combine(total, value); });
      each([&](float& value) { value = static_cast<float>(total); });
    }
  }

  // `for_parts` calls its argument for every part.
  void RunSlab(const Operands& operands, int64_t slab, float* scratch, auto for_parts) const {
    const auto run = [&](Strip::Pass pass) {
      const auto run_piece = [&](int64_t piece, int /*thread*/) {
        Strip strip = Piece(operands, slab, piece, scratch);
        strip.passes = pass;
        kernels_.strip(constants_, strip);
      };
      for_parts(run_piece);
      run_piece(parts_, 0);
    };
    run(Strip::kMaxima);
    Merge(scratch, 0, std::numeric_limits<float>::lowest(),
          [](double a, double b) { return std::max(a, b); });
    run(Strip::kSums);
    Merge(scratch, 1, 0, std::plus<>());
    run(Strip::kWrite);
  }

  void Execute(const Operands& operands, const Workspace& workspace) const override {
    if (parts_ == 1) {
      return workspace.For(softmax_.outer, [&](int64_t slab, int thread) {
        RunSlab(operands, slab, workspace.own(thread), [](auto run) { run(0, 0); });
      });
    }
    for (int64_t slab = 0; slab < softmax_.outer; ++slab) {
      RunSlab(operands, slab, workspace.shared(), [&](auto run) { workspace.For(parts_, run); });
    }
  }

  int64_t parts_;
  int64_t line_;
  bool keep_;
};

class Folded final : public Family {
 public:
  Folded() : Family("folded", Backend::kCpu) {}

  absl::Status Supports(const Problem& problem, const DeviceInfo&) const override {
    const int64_t inner = SoftmaxOf(problem).inner;
    if (inner > 1 && inner <= kMaxFoldedInner) return absl::OkStatus();
    return InvalidArgument("it is for softmax along an inner axis, with at most ", kMaxFoldedInner,
                           " elements in the axes after it");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    std::vector<Value> keep = {"none"};
    if (CanKeepInOutput(problem)) keep.emplace_back("output");
    return Space(name())
        .Parameter("isa", IsaChoices(device))
        .Parameter("unroll", {1, 2, 4})
        .Parameter("keep", keep)
        .Parameter("threads", ThreadChoices(problem, device))
        .Parameter("split", {"rows", "columns"})
        .Require("one thread has split=rows",
                 [](const Config& c) { return c["threads"] > 1 || c.word("split") == "rows"; });
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const Softmax& p = SoftmaxOf(problem);
    const int threads = DefaultThreads(problem, device);
    const bool shares_slabs = p.outer % threads != 0 && p.outer < 4 * threads;
    const Config first(name(), {{"isa", IsaChoices(device).front()},
                                {"unroll", p.inner <= 8 && p.inner % 2 == 0 ? 2 : 1},
                                {"keep", CanKeepInOutput(problem) ? "output" : "none"},
                                {"threads", threads},
                                {"split", shares_slabs ? "columns" : "rows"}});
    return {first, Config(first).Set("unroll", 4)};
  }

  Shape Tile(const Config& config) const override { return {3, 16 * config["unroll"]}; }

  absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const Problem& problem, const Config& config,
                                                 Device& device) const override {
    return CpuPlan::Make<FoldedPlan>(device, problem, config);
  }
};

}  // namespace

std::unique_ptr<Family> MakeFoldedFamily() { return std::make_unique<Folded>(); }

}  // namespace hone::cpu
