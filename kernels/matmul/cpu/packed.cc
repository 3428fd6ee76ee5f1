// The `packed` family: any matmul, with blocks of B and perhaps of A packed first. blocked_plan.h
// has the design.

#include <algorithm>

#include "kernels/backends/cpu/cpu_family.h"
#include "kernels/matmul/cpu/blocked_plan.h"

namespace hone::cpu {
namespace {

// From this many rows and columns on, each packed element is used often enough to repay packing.
constexpr int64_t kLargeSide = 512;
// Up to this many rows of A, fetching and packing B takes a good share of the time. The fewer the
// rows, the larger the share.
constexpr int64_t kShortRows = 256;
// The least depth that makes storing a tile's sums cheap beside computing them.
constexpr int64_t kBlockDepth = 256;
// One panel of B at its widest, and a B of a few such panels.
constexpr int64_t kOnePanel = 64;
constexpr int64_t kFewColumns = 4 * kOnePanel;
// Threads that share a block of B each need this many rows, or they mostly wait for each other.
constexpr int64_t kRowsAThread = 96;

struct Guess {
  Config config;
  bool offered = false;
  bool preferred = false;
};

std::vector<int64_t> ColumnSizes() { return {64, 128, 256, 512, 1024}; }
std::vector<int64_t> DepthSizes() { return {32, 64, 128, 256, 512, 1024, 2048}; }

// Whether the tiles can read A as it is stored.
bool CanLeaveA(const Problem& problem, const std::string& isa) {
  const Matmul& p = MatmulOf(problem);
  return !p.transpose_a &&
         (IsaNamed(isa) == Isa::kAvx3Bf16 ? p.k % 2 == 0 : problem.dtype() == DType::kF32);
}

// Whether a tile can read B as it is stored too, and so pack it while it multiplies.
bool CanPackLate(const Problem& problem) {
  const Matmul& p = MatmulOf(problem);
  return problem.dtype() == DType::kF32 && !p.transpose_a && !p.transpose_b && !p.constant_b;
}

class Packed final : public Family {
 public:
  Packed() : Family("packed", Backend::kCpu) {}

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    const Matmul& p = MatmulOf(problem);
    Space space(name());
    space.Parameter("isa", IsaChoices(device, problem.dtype() == DType::kBf16));
    AddTile(space, problem, device);
    AddBlockSize(space, "mc", {1, 16}, CeilDiv(p.m, 4));
    AddBlockSize(space, "nc", ColumnSizes(), p.n);
    AddBlockSize(space, "kc", DepthSizes(), p.k);
    std::vector<Value> packs = {"b", "ab"};
    if (CanPackLate(problem)) packs.emplace_back("late");
    space.Parameter("pack", packs)
        .Require("A is packed unless it is untransposed f32, or bf16 dot products have an even K",
                 [problem](const Config& c) {
                   return c.word("pack") == "ab" || CanLeaveA(problem, c.word("isa"));
                 });
    AddPrefetch(space, problem);
    AddSplit(space, problem, device, /*offer_shared=*/true);
    space.Require("a B that threads share is not packed late", [](const Config& c) {
      return c.word("pack") != "late" || c.word("split") != "shared";
    });
    return space;
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const Matmul& p = MatmulOf(problem);
    // Intel's bf16 dot product does no more a cycle than its multiply-add.
    const bool is_bf16 = problem.dtype() == DType::kBf16;
    const Value isa = IsaChoices(device, is_bf16 && device.vendor == "AuthenticAMD").front();
    const int threads = DefaultThreads(problem, device);
    const Config base(name(), {{"isa", isa},
                               {"tile", DefaultTile(p, IsaNamed(isa.word))},
                               {"mc", 1},
                               {"nc", 0},
                               {"kc", 0},
                               {"pack", CanLeaveA(problem, isa.word) ? "b" : "ab"},
                               {"prefetch", "none"},
                               {"threads", threads},
                               {"split", DefaultSplit(p, device, threads)}});
    const int64_t word_depth = IsaNamed(isa.word) == Isa::kAvx3Bf16 ? 2 : 1;
    const auto with_block = [&](int64_t kc, int64_t bytes) {
      const int64_t words = CeilDiv(std::clamp<int64_t>(p.k, 1, kc), word_depth);
      return Config(base).Set("kc", kc).Set("nc", SizeUpTo(ColumnSizes(), bytes / 4 / words));
    };
    const int64_t half_l2 = device.l2_bytes / 2;
    const int64_t kc = half_l2 >= 1 << 20 ? 2 * kBlockDepth : kBlockDepth;
    const bool panel_fits_l1 =
        Blocking::From(base).nr * std::min(p.k, kc) * 4 <= device.l1_bytes / 2;
    const bool is_large = p.m >= kLargeSide && p.n >= kLargeSide && p.k >= kBlockDepth;
    const bool is_far = ExceedsCache(problem, device);
    const char* shared = threads > 1 ? "shared" : "m";

    // B's block stays in the L2 cache, from its packing to its last use.
    Config resident = with_block(kc, half_l2);
    if (panel_fits_l1 && p.n <= kFewColumns) resident.Set("mc", 16);
    if (!panel_fits_l1) resident.Set("prefetch", "panel");
    if (is_large) resident.Set("pack", "ab");
    // The same, but as deep as can be: sums are stored less often, and A is read in long runs.
    Config deep = with_block(SizeUpTo(DepthSizes(), half_l2 / 4 / 64 * word_depth), half_l2);
    if (p.k <= 2 * kBlockDepth) deep.Set("mc", 16);
    if (is_far && p.m >= kLargeSide) deep.Set("prefetch", "a");
    if (HasSlowCaches(device) && !panel_fits_l1) deep.Set("prefetch", "panel");
    // A's block stays there, and B's, which can then be larger, comes from further away.
    const Config large =
        with_block(512, 8 * half_l2).Set("mc", 16).Set("pack", "ab").Set("split", shared);
    // B is used too little to hide its journey from memory, unless that overlaps the arithmetic.
    Config streamed = with_block(p.transpose_b ? 512 : 64, half_l2).Set("mc", 16);
    if (p.k > streamed["kc"]) streamed.Set("prefetch", "b");

    // B comes from the last cache, a few deep panels at a time, and all of a short A passes each.
    Config narrow = Config(base).Set("mc", 16).Set("nc", 64).Set("kc", 512);
    if (isa.word == "avx2" && p.n >= 96) narrow.Set("tile", "4x3");
    if (HasSlowCaches(device)) narrow.Set("prefetch", "panel");

    // An A that must be packed is packed again for each block of columns, so those stay wide.
    const bool packs_a = base.word("pack") == "ab";
    const Config wide = with_block(512, half_l2).Set("mc", 16);

    std::vector<Config> guesses = {resident, Config(resident).Set("split", shared),
                                   Config(resident).Set("mc", resident["mc"] == 1 ? 16 : 1), wide,
                                   Config(deep).Set("prefetch", "b")};
    if (is_bf16) guesses.push_back(Config(wide).Set("isa", IsaChoices(device, true).front()));
    // With few rows of A, it pays to hide the packing of B behind the first of them.
    const Config late = Config(base).Set("mc", 16).Set("pack", "late");
    const bool offers_late = p.m <= kShortRows && CanPackLate(problem);
    const int64_t most_late_rows = isa.word == "avx2" ? 128 : HasSlowCaches(device) ? 48 : 0;
    const bool has_deep_panels = p.n > kOnePanel && p.k > kBlockDepth;

    // The last that is preferred is the default. With none, `resident` is.
    const Guess table[] = {
        // Wide vectors run through a shallow block too quickly.
        {packs_a ? wide : deep, true, HasLineWideVectors(device)},
        {Config(narrow).Set("kc", 128).Set("prefetch", "b"),
         p.m <= kShortRows && p.k > kBlockDepth / 2},
        {streamed, p.m <= kShortRows / 4, p.m <= kShortRows / 8 && is_far},
        {narrow, has_deep_panels, p.m <= kShortRows / 2 && !is_far},
        // Too few rows to share among the threads.
        {Config(narrow).Set("split", "k"), has_deep_panels && p.m <= kShortRows / 4 && threads > 1},
        {Config(late).Set("nc", 128).Set("kc", 256), offers_late,
         p.m <= most_late_rows && p.n > kOnePanel && !is_far},
        {Config(late).Set("nc", 64).Set("kc", 1024), offers_late},
        {Config(large).Set("nc", 512).Set("split", DefaultSplit(p, device, threads)), is_large},
        {large, is_large,
         (panel_fits_l1 || packs_a) && p.m >= kRowsAThread * threads && p.batch == 1},
        // Each thread packs only the panels of its own cell.
        {Config(narrow).Set("pack", "late").Set("split", "grid"),
         is_large && threads >= 4 && CanPackLate(problem), HasManyRoomyCores(device)},
    };
    for (const auto& [config, offered, preferred] : table) {
      if (offered) guesses.insert(preferred ? guesses.begin() : guesses.end(), config);
    }
    return WithNarrowVectors(guesses, p, device);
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
    blocking.packs_late = config.word("pack") == "late";
    return CpuPlan::Make<BlockedPlan>(device, problem, blocking);
  }
};

}  // namespace

std::unique_ptr<Family> MakePackedFamily() { return std::make_unique<Packed>(); }

}  // namespace hone::cpu
