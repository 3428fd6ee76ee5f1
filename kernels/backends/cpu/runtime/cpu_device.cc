#include "kernels/backends/cpu/runtime/cpu_device.h"

#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>

#include "base/status.h"
#include "kernels/backends/cpu/isa.h"
#include "kernels/backends/cpu/runtime/peak_kernels.h"
#include "kernels/core/shape.h"

namespace hone::cpu {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kHugePage = 2 << 20;

class HostBuffer final : public HostView {
 public:
  using HostView::HostView;
  ~HostBuffer() override { std::free(host_data()); }
};

}  // namespace

absl::StatusOr<std::unique_ptr<Buffer>> CpuDevice::Allocate(int64_t bytes) {
  const int64_t alignment = bytes >= kHugePage ? kHugePage : kCacheLine;
  void* data = nullptr;
  if (bytes > info_.max_buffer_bytes || posix_memalign(&data, alignment, bytes) != 0) {
    return ResourceExhausted("cpu cannot allocate ", bytes, " bytes; it has ", info_.memory_bytes,
                             " in all");
  }
  // Only advice: the buffer works without it.
  if (alignment == kHugePage) madvise(data, bytes, MADV_HUGEPAGE);
  return std::make_unique<HostBuffer>(static_cast<std::byte*>(data), bytes);
}

void CpuDevice::FreeScratch() {
  std::lock_guard lock(mutex_);
  scratch_ = nullptr;
}

absl::StatusOr<double> CpuDevice::Use(const Needs& needs,
                                      absl::FunctionRef<void(const Workspace&)> work) {
  // Whole huge pages, so that a packed block maps to the sets of the L2 cache evenly.
  const int64_t bytes = RoundUp(std::max<int64_t>(Workspace::Floats(needs), 1) * 4, kHugePage);
  std::lock_guard lock(mutex_);
  if (scratch_ == nullptr || scratch_->size() < bytes) {
    HONE_ASSIGN_OR_RETURN(scratch_, Allocate(bytes));
  }
  pool_.Grow(needs.threads);
  const Workspace workspace(&pool_, nullptr, reinterpret_cast<float*>(scratch_->host_data()),
                            needs);
  const auto start = std::chrono::steady_clock::now();
  work(workspace);
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

absl::StatusOr<DeviceLimits> CpuDevice::MeasureLimits(DType dtype) {
  constexpr int64_t kPiece = 1 << 20;
  constexpr int64_t kSteps = 1 << 20;
  const Needs needs = {.threads = info_.compute_units};
  const int64_t pieces = std::clamp<int64_t>(2 * info_.last_level_cache_bytes / kPiece, 64, 256);
  HONE_ASSIGN_OR_RETURN(const auto from, Allocate(pieces * kPiece));
  HONE_ASSIGN_OR_RETURN(const auto to, Allocate(pieces * kPiece));
  std::fill_n(from->host_data(), from->size(), std::byte{1});

  const auto best_seconds = [&](int64_t items, ThreadPool::Body body) {
    double best = 1e30;
    for (int round = 0; round < 30; ++round) {
      best = std::min(best,
                      Use(needs, [&](const Workspace& w) { w.For(items, body); }).value_or(best));
    }
    return best * 1e-6;
  };
  const PeakKernels kernels = PeakKernelsFor(IsaNamed(info_.isa));
  DeviceLimits limits;
  limits.bytes_per_second =
      2.0 * from->size() / best_seconds(pieces, [&](int64_t piece, int) {
        kernels.copy(from->host_data() + piece * kPiece, kPiece, to->host_data() + piece * kPiece);
      });
  for (const PeakKernels::Arithmetic& arithmetic : kernels.arithmetic) {
    if (arithmetic.run == nullptr || (arithmetic.bf16_only && dtype != DType::kBf16)) continue;
    const double seconds =
        best_seconds(needs.threads, [&](int64_t, int) { arithmetic.run(kSteps); });
    limits.flops =
        std::max(limits.flops, arithmetic.flops_per_step * kSteps * needs.threads / seconds);
  }
  return limits;
}

}  // namespace hone::cpu
