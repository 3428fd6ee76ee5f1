#include "kernels/softmax/cpu/rows_plan.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "hwy/cache_control.h"
#include "kernels/backends/cpu/cpu_family.h"
#include "kernels/softmax/cpu/constants.h"

namespace hone::cpu {
namespace {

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

}  // namespace

RowsPlan::RowsPlan(const Problem& problem, const Config& config)
    : constants_(ConstantsOf(SoftmaxOf(problem))),
      kernels_(SoftmaxKernelsFor(IsaOf(config), problem.dtype())),
      sum_(kernels_.sum[std::countr_zero<uint64_t>(config["unroll"])]),
      rows_(SoftmaxOf(problem).outer),
      width_(SoftmaxOf(problem).width),
      element_bytes_(SizeOf(problem.dtype())),
      threads_(config["threads"]),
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
    const double step = std::abs(SoftmaxOf(problem).beta);
    table_.push_back(1);
    for (int i = 1; i < 256; ++i) table_.push_back(static_cast<float>(std::exp(-step * i)));
  } else if (kernels_.can_shift && IsModerate(problem)) {
    constants_.shift_limit = kShiftLimit;
  }
}

std::string RowsPlan::Fingerprint() const {
  return FingerprintOf(sum_, threads_, split_, stream_, keep_in_output_, keep_in_scratch_,
                       block_rows_, online_ ? pieces_ : 1);
}

Needs RowsPlan::needs() const {
  const int64_t floats = 2 * statistics_ + (keep_in_scratch_ ? block_rows_ * width_ : 0);
  return {threads_, split_ ? 0 : floats, split_ ? floats : 0};
}

void RowsPlan::Execute(const Operands& operands, const Workspace& workspace) const {
  if (split_) {
    for (int64_t row = 0; row < rows_; ++row) {
      RunSplitRow(At(operands, row * width_, workspace.shared()), workspace);
    }
    return;
  }
  const int64_t items = std::min(CeilDiv(rows_, block_rows_), kItemsPerThread * threads_);
  workspace.For(items, [&](int64_t item, int thread) {
    const int64_t end = rows_ * (item + 1) / items;
    for (int64_t row = rows_ * item / items; row < end; row += block_rows_) {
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

Segments RowsPlan::At(const Operands& operands, int64_t first, float* scratch) const {
  Segments segments = {.x = operands.inputs[0]->host_data() + first * element_bytes_,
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

void RowsPlan::RunBlock(const Segments& block) const {
  kernels_.find_maxima(constants_, block);
  sum_(constants_, block);
  for (int64_t i = 0; i < block.count; ++i) {
    const float sum = block.sums[i];
    const float max = block.maxima[i];
    block.sums[i] = constants_.log ? LogSum(constants_, sum, constants_.Offset(max), max) : 1 / sum;
  }
  kernels_.write(constants_, block);
}

Segments RowsPlan::Piece(Segments row, int64_t index) const {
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

void RowsPlan::SumPieces(const Segments& row, int64_t begin, int64_t end) const {
  for (int64_t index = begin; index < end; ++index) {
    const Segments piece = Piece(row, index);
    kernels_.find_maxima(constants_, piece);
    sum_(constants_, piece);
  }
}

void RowsPlan::CombinePieces(const Segments& row) const {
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

void RowsPlan::WritePieces(const Segments& row, int64_t begin, int64_t end) const {
  // Backwards, since the last pieces are the likeliest to be in the cache still.
  for (int64_t index = end - 1; index >= begin; --index) {
    kernels_.write(constants_, Piece(row, index));
  }
}

void RowsPlan::RunSplitRow(const Segments& row, const Workspace& workspace) const {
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

}  // namespace hone::cpu
