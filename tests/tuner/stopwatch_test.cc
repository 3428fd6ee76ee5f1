#include "tuner/stopwatch.h"

#include <gtest/gtest.h>

#include <map>
#include <set>

#include "kernels/core/problem_text.h"
#include "kernels/discovery.h"
#include "tests/db/scratch.h"

namespace hone {
namespace {

// The host's memory, under another description.
class DescribedDevice : public Device {
 public:
  explicit DescribedDevice(DeviceInfo info) : info_(std::move(info)) {}

  const DeviceInfo& info() const override { return info_; }
  absl::StatusOr<std::unique_ptr<Buffer>> Allocate(int64_t bytes) override {
    return cpu_->Allocate(bytes);
  }
  absl::StatusOr<DeviceLimits> MeasureLimits(DType dtype) override {
    return cpu_->MeasureLimits(dtype);
  }

 private:
  DeviceInfo info_;
  std::unique_ptr<Device> cpu_ = Must(OpenDevice("cpu", {}));
};

struct RecordingPlan : Plan {
  explicit RecordingPlan(Device& device) : device(device) {}

  absl::StatusOr<double> RunAll(absl::Span<const Operands> more) override {
    calls.insert(calls.end(), more.begin(), more.end());
    return 3.0 * more.size();
  }
  absl::StatusOr<std::unique_ptr<Buffer>> Prepare(const Operands&) override {
    return device.Allocate(1);
  }

  Device& device;
  std::vector<Operands> calls;
};

TEST(Stopwatch, RotatesEveryOperandPastAGpusCache) {
  constexpr int64_t kCacheBytes = 1 << 20;
  const Problem problem = Must(ParseProblem("matmul --shape 100x100x100 --constant-b"));
  for (const bool is_gpu : {false, true}) {
    DescribedDevice device({.is_gpu = is_gpu, .last_level_cache_bytes = kCacheBytes});
    RecordingPlan plan(device);
    const auto stopwatch = Must(Stopwatch::Create(problem, device));
    Must(stopwatch->Use(plan));
    for (int i = 0; i < 20; ++i) EXPECT_EQ(Must(stopwatch->Time(1 + i % 7)), 3);

    std::map<const Buffer*, size_t> last_use;
    size_t shortest_gap = SIZE_MAX;
    for (size_t i = 0; i < plan.calls.size(); ++i) {
      const Operands& call = plan.calls[i];
      for (const Buffer* buffer :
           {call.inputs[0], call.inputs[1], call.prepared, &std::as_const(*call.outputs[0])}) {
        ASSERT_NE(buffer, nullptr);
        if (last_use.contains(buffer)) shortest_gap = std::min(shortest_gap, i - last_use[buffer]);
        last_use[buffer] = i;
      }
    }
    ASSERT_LT(shortest_gap, plan.calls.size());
    EXPECT_EQ(shortest_gap * problem.bytes_moved() > 2 * kCacheBytes, is_gpu);
  }
}

}  // namespace
}  // namespace hone
