// The `strided` family: softmax along an inner axis. The tensor is [outer, width, inner], and a
// thread takes a strip of neighbouring rows of one outer index, with a row in each lane.

#include <algorithm>

#include "kernels/backends/cpu/cpu_family.h"
#include "kernels/softmax/cpu/softmax_plan.h"

namespace hone::cpu {
namespace {

constexpr int64_t kMaxKeptFloats = 1 << 18;

std::vector<int64_t> StripSizes() { return {16, 32, 64, 128, 256, 512, 1024}; }

// Streaming pays only for whole cache lines.
bool CanStream(const Problem& problem) {
  return problem.dtype() == DType::kF32 && SoftmaxOf(problem).inner % 16 == 0;
}

class StridedPlan final : public SoftmaxPlan {
 public:
  StridedPlan(const Problem& problem, const Config& config)
      : SoftmaxPlan(problem, config),
        strip_(config["strip"]),
        keep_in_scratch_(config.word("keep") == "scratch"),
        keep_in_output_(config.word("keep") == "output"),
        stream_(config["stream"] != 0) {}

  std::string Fingerprint() const override {
    return FingerprintOf(kernels_.strip, threads_, std::min(strip_, softmax_.inner),
                         keep_in_scratch_, keep_in_output_, stream_);
  }

 private:
  Needs needs() const override {
    return {threads_, (3 + (keep_in_scratch_ ? softmax_.width : 0)) * Line()};
  }

  int64_t Line() const { return RoundUp(strip_, kernels_.lanes); }

  void Execute(const Operands& operands, const Workspace& workspace) const override {
    const int64_t strips = CeilDiv(softmax_.inner, strip_);
    const auto offset = [&](int64_t item) {
      return (item / strips * softmax_.width * softmax_.inner + item % strips * strip_) *
             element_bytes_;
    };
    workspace.For(softmax_.outer * strips, [&](int64_t item, int thread) {
      Strip strip = {.x = operands.inputs[0]->host_data() + offset(item),
                     .y = operands.outputs[0]->host_data() + offset(item),
                     .columns = std::min(strip_, softmax_.inner - item % strips * strip_),
                     .width = softmax_.width,
                     .stride = softmax_.inner,
                     .scratch = workspace.own(thread),
                     .kept_stride = keep_in_output_ ? softmax_.inner : Line(),
                     .prefetch_bytes = offset(item + 1) - offset(item),
                     .stream = stream_};
      if (keep_in_scratch_) strip.kept = strip.scratch + 3 * Line();
      if (keep_in_output_) strip.kept = reinterpret_cast<float*>(strip.y);
      kernels_.strip(constants_, strip);
    });
  }

  int64_t strip_;
  bool keep_in_scratch_;
  bool keep_in_output_;
  bool stream_;
};

class Strided final : public Family {
 public:
  Strided() : Family("strided", Backend::kCpu) {}

  absl::Status Supports(const Problem& problem, const DeviceInfo&) const override {
    return Need(SoftmaxOf(problem).inner > 1, "it is for softmax along an inner axis");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    const Softmax& softmax = SoftmaxOf(problem);
    std::vector<Value> keep = {"none"};
    if (!softmax.log) keep.emplace_back("scratch");
    if (CanKeepInOutput(problem)) keep.emplace_back("output");
    Space space(name());
    space.Parameter("isa", IsaChoices(device));
    AddBlockSize(space, "strip", StripSizes(), softmax.inner);
    return space.Parameter("keep", keep)
        .Parameter("stream", CanStream(problem) ? std::vector<Value>{0, 1} : std::vector<Value>{0})
        .Parameter("threads", ThreadChoices(problem, device))
        .Require("a streamed output does not hold the exponentials",
                 [](const Config& c) { return c["stream"] == 0 || c.word("keep") != "output"; })
        .Require("a strip that is kept in scratch fits 1 MiB",
                 [width = softmax.width](const Config& c) {
                   return c.word("keep") != "scratch" || width * c["strip"] <= kMaxKeptFloats;
                 });
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const Softmax& softmax = SoftmaxOf(problem);
    const int threads = DefaultThreads(problem, device);
    const int64_t width = std::max<int64_t>(softmax.width, 1);
    const int64_t for_threads =
        2 * softmax.inner / CeilDiv(threads, std::max<int64_t>(softmax.outer, 1)) - 1;
    const int64_t for_cache = std::max<int64_t>(64, device.l2_bytes / 16 / width);
    const bool stream = CanStream(problem) && ExceedsCache(problem, device);
    std::vector<Config> guesses;
    for (const int64_t wish : {for_cache, for_cache / 2, for_cache * 8}) {
      const int64_t strip = SizeUpTo(StripSizes(), std::min(wish, for_threads));
      const bool keep = !softmax.log && width * strip <= kMaxKeptFloats;
      guesses.push_back(Config(name(), {{"isa", IsaChoices(device).front()},
                                        {"strip", strip},
                                        {"keep", keep ? "scratch" : "none"},
                                        {"stream", stream ? 1 : 0},
                                        {"threads", threads}}));
    }
    if (CanKeepInOutput(problem)) {
      const Config in_output = Config(guesses.front()).Set("keep", "output").Set("stream", 0);
      guesses.insert(
          stream && guesses.front().word("keep") == "scratch" ? guesses.end() : guesses.begin(),
          in_output);
    }
    return guesses;
  }

  Shape Tile(const Config& config) const override { return {config["strip"], 8}; }

  absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const Problem& problem, const Config& config,
                                                 Device& device) const override {
    return CpuPlan::Make<StridedPlan>(device, problem, config);
  }
};

}  // namespace

std::unique_ptr<Family> MakeStridedFamily() { return std::make_unique<Strided>(); }

}  // namespace hone::cpu
