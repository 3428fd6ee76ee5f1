// The `rows` family: softmax along the last axis. rows_plan.h has the design.

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "kernels/backends/cpu/cpu_family.h"
#include "kernels/softmax/cpu/constants.h"
#include "kernels/softmax/cpu/rows_plan.h"

namespace hone::cpu {
namespace {

class Rows final : public Family {
 public:
  Rows() : Family("rows", Backend::kCpu) {}

  absl::Status Supports(const Problem& problem, const DeviceInfo&) const override {
    return Need(SoftmaxOf(problem).inner <= 1, "it is for softmax along the last axis");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    const int64_t width = SoftmaxOf(problem).width;
    const int64_t rows = SoftmaxOf(problem).outer;
    const bool is_f32 = problem.dtype() == DType::kF32;
    const bool log = SoftmaxOf(problem).log;
    std::vector<Value> keep = {"none"};
    if (!log) keep.emplace_back("scratch");
    if (!log && is_f32) keep.emplace_back("output");
    const std::vector<Value> off = {0};
    const std::vector<Value> either = {0, 1};
    return Space(name())
        .Parameter("isa", IsaChoices(device))
        .Parameter("unroll", {1, 2, 4})
        .Parameter("passes", {2, 3})
        .Parameter("block", {256, 1024, 2048, 4096})
        .Parameter("keep", keep)
        .Parameter("table", SizeOf(problem.dtype()) == 1 ? either : off)
        .Parameter("stream", is_f32 ? either : off)
        .Parameter("threads", ThreadChoices(problem, device))
        .Parameter("split", {"rows", "columns"})
        .Require("two passes need a row that is longer than a block",
                 [width](const Config& c) { return c["passes"] == 3 || width > c["block"]; })
        .Require("with three passes, a block above the smallest holds several rows",
                 [width](const Config& c) {
                   return c["passes"] == 2 || c["block"] == 256 || c["block"] >= 2 * width;
                 })
        .Require(
            "columns are split only with two passes, several threads and under 16 rows a thread",
            [rows](const Config& c) {
              return c.word("split") == "rows" ||
                     (c["passes"] == 2 && c["threads"] > 1 && rows < 16 * c["threads"]);
            })
        .Require(absl::StrCat("scratch keeps rows of at most ", RowsPlan::kMaxKeptWidth),
                 [width](const Config& c) {
                   return c.word("keep") != "scratch" || width <= RowsPlan::kMaxKeptWidth;
                 })
        .Require("a streamed output does not hold the exponentials",
                 [](const Config& c) { return c["stream"] == 0 || c.word("keep") != "output"; })
        .Require("the table is read two vectors at a time",
                 [](const Config& c) { return c["table"] == 0 || c["unroll"] == 2; });
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const Softmax& softmax = SoftmaxOf(problem);
    const bool is_f32 = problem.dtype() == DType::kF32;
    const int threads = DefaultThreads(problem, device);
    const bool fits_scratch = softmax.width <= RowsPlan::kMaxKeptWidth;

    const bool split = threads > 1 && softmax.outer < 4 * threads && softmax.outer % threads != 0 &&
                       softmax.width >= 8192;
    const auto guess = [&](bool online, bool stream, bool in_output) {
      const char* keep = softmax.log                      ? "none"
                         : is_f32 && in_output && !stream ? "output"
                         : fits_scratch                   ? "scratch"
                                                          : "none";
      online = softmax.width > 2048 && (online || split);
      return Config(name(), {{"isa", IsaChoices(device).front()},
                             {"unroll", 4},
                             {"passes", online ? 2 : 3},
                             {"block", online                 ? 2048
                                       : softmax.width <= 512 ? 2048
                                                              : 256},
                             {"keep", keep},
                             {"table", 0},
                             {"stream", is_f32 && stream ? 1 : 0},
                             {"threads", threads},
                             {"split", split ? "columns" : "rows"}});
    };
    const bool online = softmax.width * SizeOf(problem.dtype()) > device.l1_bytes / 2;
    const bool stream = ExceedsCache(problem, device) && softmax.width >= 512;
    const Config first = guess(online, stream, true);
    return {first, guess(online, !stream, true), guess(!online, stream, true),
            guess(online, false, false),
            Config(first).Set("unroll", 2).Set("table", SizeOf(problem.dtype()) == 1 ? 1 : 0)};
  }

  Shape Tile(const Config& config) const override {
    const int64_t step = config["unroll"] * SoftmaxKernelsFor(IsaOf(config), DType::kF32).lanes;
    if (config["passes"] == 2) return {config["threads"], config["block"]};
    return {std::max<int64_t>(1, config["block"] / step), step};
  }

  absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const Problem& problem, const Config& config,
                                                 Device& device) const override {
    return CpuPlan::Make<RowsPlan>(device, problem, config);
  }
};

}  // namespace

std::unique_ptr<Family> MakeRowsFamily() { return std::make_unique<Rows>(); }

}  // namespace hone::cpu
