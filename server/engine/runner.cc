#include "server/engine/runner.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "kernels/catalog.h"
#include "kernels/problem_text.h"
#include "status/macros.h"

namespace hone {
namespace {

// The caller's own memory, as an operand of the CPU.
class BorrowedBuffer : public Buffer {
 public:
  BorrowedBuffer(const std::byte* data, int64_t size)
      : data_(const_cast<std::byte*>(data)), size_(size) {}

  int64_t size() const override { return size_; }
  std::byte* host_data() const override { return data_; }

  absl::Status Write(int64_t offset, absl::Span<const std::byte> bytes) override {
    std::ranges::copy(bytes, data_ + offset);
    return absl::OkStatus();
  }
  absl::Status Read(int64_t offset, absl::Span<std::byte> bytes) const override {
    std::copy_n(data_ + offset, bytes.size(), bytes.begin());
    return absl::OkStatus();
  }
  absl::StatusOr<std::unique_ptr<Buffer>> Slice(int64_t offset, int64_t size) override {
    return std::make_unique<BorrowedBuffer>(data_ + offset, size);
  }

 private:
  std::byte* const data_;
  const int64_t size_;
};

bool CanBorrow(const Device& device, const std::byte* data, DType dtype) {
  return device.info().backend == Backend::kCpu &&
         reinterpret_cast<uintptr_t>(data) % SizeOf(dtype) == 0;
}

}  // namespace

absl::StatusOr<double> Runner::RunPlan(const Problem& problem, const Decision& decision,
                                       const Operands& operands) {
  // A plan holds the values that a cache key leaves out, so it belongs to the whole problem.
  const std::string key = absl::StrCat(decision.choice.device, " ", decision.choice.config, " ",
                                       FormatProblem(problem));
  HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Plan> plan,
                        plans_.Get(key, [&]() -> absl::StatusOr<std::shared_ptr<Plan>> {
                          // A GPU's compiler runs on the cores that a CPU tuning is timing.
                          const Lease::Hold cores = core_.stations.cpu().lease->Serve();
                          return MakePlan(problem, decision.config, *decision.station->device);
                        }));
  absl::StatusOr<double> time = plan->Run(operands);
  // The plan may belong to a context that the error has ended.
  if (!time.ok()) plans_.Forget(key);
  return time;
}

absl::StatusOr<double> Runner::Run(const Problem& problem, const Decision& decision,
                                   absl::Span<const absl::Span<const std::byte>> inputs,
                                   std::byte* output) {
  if (problem.empty()) return 0.0;
  const Lease::Hold hold = decision.station->lease->Serve();
  Device& device = *decision.station->device;

  Operands operands;
  std::array<std::unique_ptr<Buffer>, 3> sources;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (CanBorrow(device, inputs[i].data(), problem.dtype())) {
      sources[i] = std::make_unique<BorrowedBuffer>(inputs[i].data(), inputs[i].size());
    } else {
      HONE_ASSIGN_OR_RETURN(sources[i], device.Upload(inputs[i]));
    }
    operands.inputs[i] = sources[i].get();
  }
  const int64_t bytes = problem.output_bytes();
  if (CanBorrow(device, output, problem.dtype())) {
    BorrowedBuffer result(output, bytes);
    operands.output = &result;
    return RunPlan(problem, decision, operands);
  }
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<Buffer> result, device.Allocate(bytes));
  operands.output = result.get();
  HONE_ASSIGN_OR_RETURN(const double kernel_us, RunPlan(problem, decision, operands));
  HONE_RETURN_IF_ERROR(result->Read(0, absl::MakeSpan(output, bytes)));
  return kernel_us;
}

}  // namespace hone
