#include "tuner/stopwatch.h"

#include <algorithm>
#include <random>

#include "base/status.h"
#include "kernels/core/verify/elements.h"
#include "kernels/core/verify/guarded.h"
#include "tuner/clock.h"

namespace hone {

int64_t Stopwatch::SetsFor(const Problem& problem, const DeviceInfo& device) {
  if (!device.is_gpu && !problem.is_cold()) return 1;
  constexpr int64_t kMostSets = 256;
  const int64_t bytes = problem.bytes_moved();
  return std::min(kMostSets, CeilDiv(3 * device.last_level_cache_bytes + 1, bytes));
}

absl::StatusOr<std::unique_ptr<Stopwatch>> Stopwatch::Create(const Problem& problem, Device& device,
                                                             absl::Span<const Bytes> inputs) {
  std::unique_ptr<Stopwatch> self(new Stopwatch(device));
  self->sets_.resize(SetsFor(problem, device.info()));
  std::mt19937_64 random(1);
  for (const TensorSpec& input : problem.inputs()) {
    constexpr int64_t kTileElements = 262139;  // a prime, so that rows differ
    const size_t index = self->sets_[0].inputs.size();
    const int64_t count = std::min(kTileElements, input.bytes() / SizeOf(input.dtype));
    const Bytes tile = inputs.empty() ? verify::UniformElements(input, count, /*spread=*/2, random)
                                      : inputs[index];
    HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Buffer> buffer,
                          verify::UploadRepeated(device, tile, input.bytes()));
    for (OperandSet& set : self->sets_) set.inputs.push_back(buffer);
    if (input.constant) {
      self->shared_.push_back(index);
    } else {
      HONE_RETURN_IF_ERROR(self->Separate(index));
    }
  }
  for (OperandSet& set : self->sets_) {
    for (const TensorSpec& output : problem.outputs()) {
      // Touched now, so that no timed call pays for mapping its pages.
      HONE_ASSIGN_OR_RETURN(set.outputs.emplace_back(), device.Allocate(output.bytes()));
      HONE_RETURN_IF_ERROR(set.outputs.back()->Fill(0, output.bytes(), std::byte{0}));
    }
  }
  return self;
}

absl::Status Stopwatch::Separate(size_t input) {
  const Buffer& first = *sets_[0].inputs[input];
  for (size_t i = 1; i < sets_.size() && first.size() > 0; ++i) {
    HONE_ASSIGN_OR_RETURN(sets_[i].inputs[input], verify::Clone(device_, first));
  }
  return absl::OkStatus();
}

absl::Status Stopwatch::Use(Plan& plan) {
  plan_ = &plan;
  const std::string layout = plan.preparation().layout;
  if (!layout.empty() && layout == layout_) return absl::OkStatus();
  layout_.clear();
  for (; layout.empty() && !shared_.empty(); shared_.pop_back())
    HONE_RETURN_IF_ERROR(Separate(shared_.back()));
  for (OperandSet& set : sets_) {
    set.prepared = nullptr;
    HONE_ASSIGN_OR_RETURN(set.prepared, plan.Prepare(set.View()));
  }
  layout_ = layout;
  return absl::OkStatus();
}

absl::StatusOr<double> Stopwatch::Time(int64_t calls) {
  const Operands first = Next();
  std::vector<Operands> timed(calls > 1 ? calls : 0);
  std::ranges::generate(timed, [this] { return Next(); });
  const double start = SteadySeconds();
  HONE_ASSIGN_OR_RETURN(const double first_us, plan_->Run(first));
  waited_us_ = (SteadySeconds() - start) * 1e6 - first_us;
  if (timed.empty()) return first_us;
  HONE_ASSIGN_OR_RETURN(const double total, plan_->RunAll(timed));
  return total / calls;
}

Operands Stopwatch::OperandSet::View() const {
  Operands operands{.prepared = prepared.get()};
  for (const auto& input : inputs) operands.inputs.push_back(input.get());
  for (const auto& output : outputs) operands.outputs.push_back(output.get());
  return operands;
}

}  // namespace hone
