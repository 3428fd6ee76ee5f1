// The `rows` family: softmax along the last axis. Its vectors lie along each row.
//
// With three passes, each pass covers a block of whole rows before the next starts.
//
// With two, a row is cut into pieces. The first pass finds a piece's maximum and, while the piece
// is still in the L1 cache, its sum against that maximum; the second writes each piece with a
// factor that accounts for the others. Threads can then share the pieces of one row.

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "absl/strings/str_cat.h"
#include "hwy/cache_control.h"
#include "kernels/backends/cpu/cpu_family.h"
#include "kernels/softmax/cpu/softmax_plan.h"

namespace hone::cpu {
namespace {

// Exponentials that are kept outside the output take at most this many floats a row.
constexpr int64_t kMaxKeptWidth = 1 << 18;

// Pieces grow beyond the block size rather than pass this number.
constexpr int64_t kMaxPieces = 4096;

// Enough that a slow thread can be helped, and few enough that each walks a long way in memory.
constexpr int64_t kItemsPerThread = 16;

// Floats below this resolve a sixteenth, so an exponent 127 below a shift still rounds to that.
constexpr float kShiftLimit = 0x1p19f;

// Whether beta lets exponentials be shifted. Integers then skip the test for underflow too.
bool IsModerate(const Problem& problem) {
  const DType dtype = problem.dtype();
  const double rate = SoftmaxOf(problem).beta * std::numbers::log2e;
  return rate > 0x1p-60 &&
         rate < (IsFloat(dtype) ? 0x1p60 : 125.0 / (HighestOf(dtype) - LowestOf(dtype)));
}

// What the log form takes off each exponent, for exponentials that were divided by 2^offset.
float LogSum(const SoftmaxConstants& c, float sum, double offset, float max) {
  const double log = std::log(sum) + (offset - double{max} * c.rate) * std::numbers::ln2;
  // The exponential's error must not make a result positive. A sum of 0 must make it NaN.
  return static_cast<float>(log < 0 && sum > 0 ? 0 : log);
}

class RowsPlan final : public SoftmaxPlan {
 public:
  RowsPlan(const Problem& problem, const Config& config)
      : SoftmaxPlan(problem, config),
        sum_(kernels_.sum[std::countr_zero<uint64_t>(config["unroll"])]),
        width_(softmax_.width),
        online_(config["passes"] == 2),
        split_(config.word("split") == "columns"),
        stream_(config["stream"] != 0),
        keep_in_output_(config.word("keep") == "output"),
        keep_in_scratch_(config.word("keep") == "scratch"),
        block_rows_(std::max<int64_t>(1, config["block"] / width_)),
        piece_(std::max(config["block"], RoundUp(CeilDiv(width_, kMaxPieces), 64))),
        pieces_(CeilDiv(width_, piece_)),
        statistics_(RoundUp(online_ ? pieces_ : block_rows_, 16)) {
    if (config["table"] != 0) {
      sum_ = kernels_.sum_from_table;
      const double step = std::abs(softmax_.beta);
      table_.push_back(1);
      for (int i = 1; i < 256; ++i) table_.push_back(static_cast<float>(std::exp(-step * i)));
    } else if (kernels_.can_shift && IsModerate(problem)) {
      constants_.shift_limit = kShiftLimit;
    }
  }

  std::string Fingerprint() const override {
    return FingerprintOf(sum_, threads_, split_, stream_, keep_in_output_, keep_in_scratch_,
                         block_rows_, online_ ? pieces_ : 1);
  }

 private:
  Needs needs() const override {
    const int64_t floats = 2 * statistics_ + (keep_in_scratch_ ? block_rows_ * width_ : 0);
    return {threads_, split_ ? 0 : floats, split_ ? floats : 0};
  }

  void Execute(const Operands& operands, const Workspace& workspace) const override {
    if (split_) {
      for (int64_t row = 0; row < softmax_.outer; ++row) {
        RunSplitRow(At(operands, row * width_, workspace.shared()), workspace);
      }
      return;
    }
    const int64_t items =
        std::min(CeilDiv(softmax_.outer, block_rows_), kItemsPerThread * threads_);
    workspace.For(items, [&](int64_t item, int thread) {
      const int64_t end = softmax_.outer * (item + 1) / items;
      for (int64_t row = softmax_.outer * item / items; row < end; row += block_rows_) {
        Segments segments = At(operands, row * width_, workspace.own(thread));
        if (online_) {
          SumPieces(segments, 0, pieces_);
          CombinePieces(segments);
          WritePieces(segments, 0, pieces_);
        } else {
          segments.count = std::min(block_rows_, end - row);
          RunBlock(segments);
        }
      }
      if (stream_) hwy::FlushStream();
    });
  }

  // The segments from element `first`, with their statistics and exponentials in `scratch`.
  Segments At(const Operands& operands, int64_t first, float* scratch) const {
    Segments segments = {
        .x = operands.inputs[0]->host_data() + first * element_bytes_,
        .y = operands.outputs[0]->host_data() + first * element_bytes_,
        .length = width_,
        .maxima = scratch,
        .sums = scratch + statistics_,
        .table = table_.data(),
        .prefetch_bytes = (online_ ? piece_ : block_rows_ * width_) * element_bytes_,
        .stream = stream_};
    if (keep_in_output_) segments.kept = reinterpret_cast<float*>(segments.y);
    if (keep_in_scratch_) segments.kept = scratch + 2 * statistics_;
    return segments;
  }

  void RunBlock(const Segments& block) const {
    kernels_.find_maxima(constants_, block);
    sum_(constants_, block);
    for (int64_t i = 0; i < block.count; ++i) {
      const float sum = block.sums[i];
      const float max = block.maxima[i];
      block.sums[i] =
          constants_.log ? LogSum(constants_, sum, constants_.Offset(max), max) : 1 / sum;
    }
    kernels_.write(constants_, block);
  }

  Segments Piece(Segments row, int64_t index) const {
    const int64_t first = index * piece_;
    row.x += first * element_bytes_;
    row.y += first * element_bytes_;
    row.count = 1;
    row.length = std::min(piece_, width_ - first);
    row.maxima += index;
    row.sums += index;
    if (row.kept != nullptr) row.kept += first;
    return row;
  }

  void SumPieces(const Segments& row, int64_t begin, int64_t end) const {
    for (int64_t index = begin; index < end; ++index) {
      const Segments piece = Piece(row, index);
      kernels_.find_maxima(constants_, piece);
      sum_(constants_, piece);
    }
  }

  void CombinePieces(const Segments& row) const {
    const float max = *std::max_element(row.maxima, row.maxima + pieces_);
    const double offset = constants_.Offset(max);
    double total = 0;
    for (int64_t i = 0; i < pieces_; ++i) {
      const float weight = std::exp2(static_cast<float>(constants_.Offset(row.maxima[i]) - offset));
      total += weight * row.sums[i];
      row.sums[i] = weight;
    }
    if (constants_.log) {
      std::fill_n(row.maxima, pieces_, max);
      std::fill_n(row.sums, pieces_, LogSum(constants_, static_cast<float>(total), offset, max));
    } else {
      const float factor = static_cast<float>(1 / total);
      for (float& weight : absl::MakeSpan(row.sums, pieces_)) weight *= factor;
    }
  }

  void WritePieces(const Segments& row, int64_t begin, int64_t end) const {
    // Backwards, since the last pieces are the likeliest to be in the cache still.
    for (int64_t index = end - 1; index >= begin; --index) {
      kernels_.write(constants_, Piece(row, index));
    }
  }

  void RunSplitRow(const Segments& row, const Workspace& workspace) const {
    const int64_t items = std::min<int64_t>(pieces_, threads_);
    workspace.For(items, [&](int64_t item, int) {
      SumPieces(row, pieces_ * item / items, pieces_ * (item + 1) / items);
    });
    CombinePieces(row);
    workspace.For(items, [&](int64_t item, int) {
      WritePieces(row, pieces_ * item / items, pieces_ * (item + 1) / items);
      if (stream_) hwy::FlushStream();
    });
  }

  SoftmaxKernels::Pass sum_;
  std::vector<float> table_;
  int64_t width_;
  bool online_;
  bool split_;
  bool stream_;
  bool keep_in_output_;
  bool keep_in_scratch_;
  int64_t block_rows_;
  int64_t piece_;
  int64_t pieces_;
  int64_t statistics_;  // floats for the maxima, and as many for the sums
};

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
    std::vector<Value> keep = {"none"};
    if (!SoftmaxOf(problem).log) keep.emplace_back("scratch");
    if (CanKeepInOutput(problem)) keep.emplace_back("output");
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
        .Require(absl::StrCat("scratch keeps rows of at most ", kMaxKeptWidth),
                 [width](const Config& c) {
                   return c.word("keep") != "scratch" || width <= kMaxKeptWidth;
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
    const bool fits_scratch = softmax.width <= kMaxKeptWidth;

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
