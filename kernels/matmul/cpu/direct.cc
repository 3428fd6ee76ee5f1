// The `direct` family: f32 matmul that reads A and B where they lie. It wins where B is small, or
// meets so few rows of A that packing it would cost as much as using it. In the second case a
// shallow block walks along a few rows of B at once, and fetches ahead while it multiplies.

#include "kernels/backends/cpu/cpu_family.h"
#include "kernels/matmul/cpu/blocked_plan.h"
#include "kernels/matmul/cpu/regimes.h"
#include "kernels/matmul/cpu/tiny_plan.h"

namespace hone::cpu {
namespace {

class Direct final : public Family {
 public:
  Direct() : Family("direct", Backend::kCpu) {}

  absl::Status Supports(const Problem& problem, const DeviceInfo&) const override {
    const Matmul& p = MatmulOf(problem);
    return Need(problem.dtype() == DType::kF32 && !p.transpose_a && !p.transpose_b,
                "it is for f32 matmul with no transposes");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    const Matmul& p = MatmulOf(problem);
    Space space(name());
    space.Parameter("isa", IsaChoices(device));
    AddTile(space, problem, device);
    AddBlockSize(space, "mc", {1, 8}, CeilDiv(p.m, 4));
    AddBlockSize(space, "nc", {64, 256, 1024, 4096}, p.n);
    AddBlockSize(space, "kc", {16, 32, 64, 256, 2048}, p.k);
    AddPrefetch(space, problem);
    AddSplit(space, problem, device, /*offer_shared=*/false);
    return space;
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    return WithNarrowVectors(ForWidestVectors(problem, device), MatmulOf(problem), device);
  }

  Shape Tile(const Config& config) const override {
    const Blocking blocking = Blocking::From(config);
    return {blocking.mr, blocking.nr, blocking.kc};
  }

  absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const Problem& problem, const Config& config,
                                                 Device& device) const override {
    const Blocking blocking = Blocking::From(config);
    if (TinyPlan::Suits(problem, blocking))
      return CpuPlan::Make<TinyPlan>(device, problem, blocking);
    return CpuPlan::Make<BlockedPlan>(device, problem, blocking);
  }

 private:
  std::vector<Config> ForWidestVectors(const Problem& problem, const DeviceInfo& device) const {
    const Matmul& p = MatmulOf(problem);
    const Value isa = IsaChoices(device).front();
    const int threads = DefaultThreads(problem, device);
    const Config resident(name(), {{"isa", isa},
                                   {"tile", DefaultTile(p, IsaNamed(isa.word))},
                                   {"mc", p.k <= 512 ? 8 : 1},
                                   {"nc", 256},
                                   {"kc", 2048},
                                   {"prefetch", "none"},
                                   {"threads", threads},
                                   {"split", DefaultSplit(p, device, threads)}});
    const Config streamed =
        Config(resident).Set("mc", 8).Set("nc", 1024).Set("kc", 32).Set("prefetch", "b");
    const Config shallow = Config(streamed).Set("kc", 64).Set("prefetch", "none");
    if (IsBoundByStores(p, device)) {
      const Config wide = Config(resident).Set("nc", 4096);
      return {Config(wide).Set("mc", p.n >= 1024 ? 1 : 8),
              Config(wide).Set("mc", p.n >= 1024 ? 8 : 1), resident};
    }
    if (IsResident(p, device) || p.m > 64) {
      std::vector<Config> guesses = {
          resident, Config(resident).Set("mc", resident["mc"] == 1 ? 8 : 1),
          Config(resident).Set("split", "m"), Config(resident).Set("nc", 64).Set("split", "n"),
          Config(resident).Set("prefetch", "panel")};
      if (HasSlowCaches(device) && p.n >= 64 && p.k > 256) {
        guesses.insert(guesses.begin(), Config(guesses.back()).Set("kc", 256));
      }
      if (HasManyRoomyCores(device))
        guesses.insert(guesses.begin(), Config(resident).Set("mc", p.n < 64 ? 1 : 8).Set("nc", 64));
      return guesses;
    }
    const Config deep = Config(resident).Set("mc", 1).Set("nc", 64);
    if (IsBrief(p, device)) {
      const Config fetched = Config(resident).Set("mc", 8).Set("prefetch", "panel");
      if (IsSmall(p, device)) return {Config(resident).Set("mc", 8).Set("nc", 4096), fetched};
      return {Config(fetched).Set("kc", p.n <= 64 ? 2048 : 256), fetched, resident, streamed};
    }
    if (IsNear(problem, device)) return {shallow, streamed, deep, Config(deep).Set("split", "k")};
    // A narrow tile makes more passes over a block, among which to spread the fetching of the next.
    return {streamed, Config(streamed).Set("tile", "12x2").Set("mc", 1), shallow, deep,
            Config(streamed).Set("kc", 16).Set("prefetch", "panel")};
  }
};

}  // namespace

std::unique_ptr<Family> MakeDirectFamily() { return std::make_unique<Direct>(); }

}  // namespace hone::cpu
