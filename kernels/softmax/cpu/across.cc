// The `across` family: softmax of short rows, with a row in each lane. Threads take ranges of rows.
// Along an inner axis, what this file calls a row is a whole slab of [width, inner].

#include <algorithm>
#include <cstring>

#include "base/status.h"
#include "kernels/backends/cpu/cpu_family.h"
#include "kernels/softmax/cpu/softmax_plan.h"

namespace hone::cpu {
namespace {

constexpr int64_t kMaxWidth = 128;
constexpr int64_t kMaxSlab = 1024;

class AcrossPlan final : public SoftmaxPlan {
 public:
  AcrossPlan(const Problem& problem, const Config& config)
      : SoftmaxPlan(problem, config),
        width_(softmax_.width * softmax_.inner),
        row_bytes_(width_ * element_bytes_),
        groups_(config["groups"]),
        // The kernel goes on to the next multiple of four columns.
        spill_rows_(CeilDiv(RoundUp(width_, 4) - width_, width_)),
        staged_floats_(RoundUp((kernels_.group_rows + spill_rows_) * width_, 16)) {}

  std::string Fingerprint() const override {
    return FingerprintOf(kernels_.across, threads_, groups_);
  }

 private:
  Needs needs() const override {
    return {threads_,
            2 * staged_floats_ + groups_ * kernels_.group_rows * (width_ + softmax_.inner + 6)};
  }

  void Execute(const Operands& operands, const Workspace& workspace) const override {
    const int64_t batch_rows = groups_ * kernels_.group_rows;
    const int64_t item_rows =
        RoundUp(CeilDiv(softmax_.outer, 8 * threads_), std::max<int64_t>(batch_rows, 64));
    workspace.For(CeilDiv(softmax_.outer, item_rows), [&](int64_t item, int thread) {
      const int64_t first = item * item_rows;
      RunRows(operands.inputs[0]->host_data() + first * row_bytes_,
              operands.outputs[0]->host_data() + first * row_bytes_,
              std::min(item_rows, softmax_.outer - first), workspace.own(thread));
    });
  }

  void RunRows(const std::byte* x, std::byte* y, int64_t rows, float* own) const {
    auto* staged_x = reinterpret_cast<std::byte*>(own);
    auto* staged_y = reinterpret_cast<std::byte*>(own + staged_floats_);
    float* scratch = own + 2 * staged_floats_;
    const int64_t group_rows = kernels_.group_rows;
    while (rows > 0) {
      const int64_t groups = std::min(groups_, (rows - spill_rows_) / group_rows);
      const int64_t done = groups > 0 ? groups * group_rows : std::min(rows, group_rows);
      if (groups > 0) {
        kernels_.across(constants_, {x, y, groups, softmax_.width, softmax_.inner, scratch});
      } else {
        // The last rows go through a copy, where the kernel can spill harmlessly.
        std::memset(staged_x, 0, staged_floats_ * sizeof(float));
        std::memcpy(staged_x, x, done * row_bytes_);
        kernels_.across(constants_,
                        {staged_x, staged_y, 1, softmax_.width, softmax_.inner, scratch});
        std::memcpy(y, staged_y, done * row_bytes_);
      }
      x += done * row_bytes_;
      y += done * row_bytes_;
      rows -= done;
    }
  }

  int64_t width_;
  int64_t row_bytes_;
  int64_t groups_;
  int64_t spill_rows_;
  int64_t staged_floats_;
};

class Across final : public Family {
 public:
  Across() : Family("across", Backend::kCpu) {}

  absl::Status Supports(const Problem& problem, const DeviceInfo&) const override {
    const Softmax& p = SoftmaxOf(problem);
    if (p.width * p.inner <= (p.inner > 1 ? kMaxSlab : kMaxWidth)) return absl::OkStatus();
    return InvalidArgument("it is for softmax along a last axis of at most ", kMaxWidth,
                           ", or along an inner axis with at most ", kMaxSlab,
                           " elements from that axis on");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    return Space(name())
        .Parameter("isa", IsaChoices(device))
        .Parameter("groups", {1, 2, 4, 8, 16})
        .Parameter("threads", ThreadChoices(problem, device));
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const int64_t slab = SoftmaxOf(problem).width * SoftmaxOf(problem).inner;
    const Config first(name(), {{"isa", IsaChoices(device).front()},
                                {"groups", slab <= 16          ? 8
                                           : slab <= kMaxWidth ? 4
                                                               : 1},
                                {"threads", DefaultThreads(problem, device)}});
    return {first, Config(first).Set("groups", 2)};
  }

  Shape Tile(const Config& config) const override {
    return {config["groups"] * SoftmaxKernelsFor(IsaOf(config), DType::kF32).group_rows, 4};
  }

  absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const Problem& problem, const Config& config,
                                                 Device& device) const override {
    return CpuPlan::Make<AcrossPlan>(device, problem, config);
  }
};

}  // namespace

std::unique_ptr<Family> MakeAcrossFamily() { return std::make_unique<Across>(); }

}  // namespace hone::cpu
