// The `direct` family: f32 matmul that reads A and B where they lie. It wins where B is small, or
// meets so few rows of A that packing it would cost as much as using it. In the second case a
// shallow block walks along a few rows of B at once, and fetches ahead while it multiplies.

#include "kernels/backends/cpu/cpu_family.h"
#include "kernels/matmul/cpu/blocked_plan.h"

namespace hone::cpu {
namespace {

class Direct final : public Family {
 public:
  Direct() : Family("direct", Backend::kCpu) {}

  absl::Status Supports(const Problem& problem, const DeviceInfo&) const override {
    const Matmul* p = problem.matmul();
    if (p && problem.dtype() == DType::kF32 && !p->transpose_a && !p->transpose_b) {
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError("it is for f32 matmul with no transposes");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    const Matmul& p = *problem.matmul();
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
    const Matmul& p = *problem.matmul();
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

  int Rank(const Problem& problem, const DeviceInfo& device) const override {
    const Matmul& p = *problem.matmul();
    if (IsResident(p, device) || IsBoundByStores(p, device)) return 1;
    if (p.constant_b) return -1;
    if (HasSlowCaches(device)) {
      // Rows that straddle cache lines are worth packing for more than two tiles.
      if (IsBrief(p, device)) return p.m <= 12 || p.n % 16 == 0 || p.n <= 128 ? 1 : -1;
      if (!IsNear(problem, device)) {
        if (p.m <= 16) return p.m > 4 ? 3 : 1;  // 3 is ahead of `matvec`
        return p.m <= 48 && p.n * p.k * 4 > 4 * device.l2_bytes ? 1 : -1;
      }
    }
    return p.m <= (HasLineWideVectors(device) ? 40 : 12) && IsNear(problem, device) ? 1 : -1;
  }

  Shape Tile(const Config& config) const override {
    const Blocking blocking = Blocking::From(config);
    return {blocking.mr, blocking.nr, blocking.kc};
  }

  absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const Problem& problem, const Config& config,
                                                 Device& device) const override {
    return CpuPlan::Make<BlockedPlan>(device, problem, Blocking::From(config));
  }

 private:
  // Whether B is as good as packed already: it fits the L1 cache, or is one narrow panel, or stays
  // in the L2 cache and is read in whole lines.
  static bool IsResident(const Matmul& p, const DeviceInfo& device) {
    if (p.n * p.k * 4 <= device.l1_bytes || p.n <= 16 || p.n == 24) return true;
    const bool repays_packing = HasSlowCaches(device) && p.m >= 256 * device.compute_units;
    const int64_t room = repays_packing ? device.l2_bytes / 8 : device.l2_bytes * 2 / 3;
    return HasLineWideVectors(device) && p.n % 16 == 0 && p.n <= 256 && p.n * p.k * 4 <= room;
  }

  static bool IsSmall(const Matmul& p, const DeviceInfo& device) {
    return p.n * p.k * 4 <= device.l2_bytes / 2;
  }

  // Whether few rows of A meet a B that is too narrow or small to stream in shallow blocks.
  static bool IsBrief(const Matmul& p, const DeviceInfo& device) {
    return HasSlowCaches(device) && p.m <= 48 && (p.n <= 256 || IsSmall(p, device));
  }

  // Whether k is so short that writing a large result takes longer than the arithmetic.
  static bool IsBoundByStores(const Matmul& p, const DeviceInfo& device) {
    return HasSlowCaches(device) && p.k <= 32 && p.n > 256 && p.m * p.n * 4 > 2 * device.l2_bytes;
  }

  // Whether B comes from a quick cache, in rows that do not all fall in the same few of its sets.
  static bool IsNear(const Problem& problem, const DeviceInfo& device) {
    const Matmul& p = *problem.matmul();
    if (p.n % 256 == 0 || ExceedsCache(problem, device)) return false;
    return !HasSlowCaches(device) || p.n * p.k * 4 <= device.compute_units * device.l2_bytes / 4;
  }
};

}  // namespace

std::unique_ptr<Family> MakeDirectFamily() { return std::make_unique<Direct>(); }

}  // namespace hone::cpu
