// The `packed` family: any matmul, with blocks of B and perhaps of A packed first. blocked_plan.h
// has the design.

#include <algorithm>

#include "kernels/cpu/blocked_plan.h"
#include "kernels/cpu/cpu_family.h"

namespace hone::cpu {
namespace {

std::vector<int64_t> ColumnSizes() { return {64, 128, 256, 512, 1024}; }
std::vector<int64_t> DepthSizes() { return {32, 64, 128, 256, 512}; }

bool MustPackA(const Problem& problem) {
  return problem.dtype() != DType::kF32 || problem.matmul()->transpose_a;
}

class Packed final : public MatmulFamily {
 public:
  absl::string_view name() const override { return "packed"; }

  absl::Status Supports(const Problem& problem, const DeviceInfo&) const override {
    return problem.matmul() ? absl::OkStatus() : absl::InvalidArgumentError("it is for matmul");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    const Matmul& p = *problem.matmul();
    Space space(name());
    space.Parameter("isa", IsaChoices(device, problem.dtype() == DType::kBf16));
    AddTile(space, problem, device);
    AddBlockSize(space, "mc", {1, 16}, CeilDiv(p.m, 4));
    AddBlockSize(space, "nc", ColumnSizes(), p.n);
    AddBlockSize(space, "kc", DepthSizes(), p.k);
    space.Parameter("pack",
                    MustPackA(problem) ? std::vector<Value>{"ab"} : std::vector<Value>{"b", "ab"});
    AddPrefetch(space, problem);
    AddSplit(space, problem, device, /*offer_shared=*/true);
    return space;
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const Matmul& p = *problem.matmul();
    // Intel's bf16 dot product does no more a cycle than its multiply-add.
    const bool is_bf16 = problem.dtype() == DType::kBf16;
    const Value isa = IsaChoices(device, is_bf16 && device.vendor == "AuthenticAMD").front();
    const int threads = DefaultThreads(problem, device);
    const auto guess = [&](int64_t mc, int64_t kc, int64_t b_bytes, bool pack_a) {
      const int64_t nc = SizeUpTo(ColumnSizes(), b_bytes / 4 / std::clamp<int64_t>(p.k, 1, kc));
      return Config(name(), {{"isa", isa},
                             {"tile", DefaultTile(p, IsaNamed(isa.word))},
                             {"mc", mc},
                             {"nc", nc},
                             {"kc", kc},
                             {"pack", pack_a || MustPackA(problem) ? "ab" : "b"},
                             {"prefetch", "none"},
                             {"threads", threads},
                             {"split", DefaultSplit(p, threads)}});
    };
    const int64_t half_l2 = device.l2_bytes / 2;
    const Config first = guess(1, 256, half_l2, false);
    const char* shared = threads > 1 ? "shared" : "m";
    return {first,
            guess(1, 512, half_l2, true),
            Config(first).Set("split", shared),
            guess(24, 256, 8 * half_l2, true).Set("split", shared),
            guess(8, 256, 4 * half_l2, true),
            guess(1, 512, half_l2, false).Set("isa", IsaChoices(device, is_bf16).front())};
  }

  Shape Tile(const Config& config) const override {
    const Blocking blocking = Blocking::From(config);
    return {blocking.mr, blocking.nr, blocking.kc};
  }

  absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const Problem& problem, const Config& config,
                                                 Device& device) const override {
    Blocking blocking = Blocking::From(config);

    blocking.pack_a = config.word("pack") == "ab";
    blocking.pack_b = true;

    return CpuPlan::Make<BlockedPlan>(device, problem, blocking);
  }
};

}  // namespace

std::unique_ptr<Family> MakePackedFamily() { return std::make_unique<Packed>(); }

}  // namespace hone::cpu
