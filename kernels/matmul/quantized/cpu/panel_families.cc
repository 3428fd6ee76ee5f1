// The CPU's families for quantised weights. `qstream` takes a few rows through B once, unpacking it
// in registers. `qblocked` takes blocks of rows through it, and may unpack each slice in the cache.

#include <algorithm>
#include <bit>

#include "kernels/backends/cpu/amx.h"
#include "kernels/backends/cpu/cpu_family.h"
#include "kernels/matmul/quantized/cpu/panel_plan.h"

namespace hone::cpu {
namespace {

// Instruction sets that add dot products of bytes to one of Highway's. DeviceInfo::features has
// them.
struct Extension {
  const char *name, *base;
  Dot dot;
};
constexpr Extension kExtensions[] = {{"avx3_vnni", "avx3", Dot::kVnni},
                                     {kAmx, "avx3", Dot::kAmx},
                                     {"avx_vnni", "avx2", Dot::kVnni},
                                     {"neon_i8mm", "neon", Dot::kNeonI8mm},
                                     {"neon_dot", "neon", Dot::kNeonDot}};

constexpr int kAmxTileRows = 128;

bool MultipliesBytes(const Quantized& q) { return q.rounds_a || q.a; }

// Best first, but for AMX, which suits only some problems. SVE's processors all have NEON.
std::vector<Value> PanelIsas(const Quantized& q, const DeviceInfo& device) {
  std::vector<Value> choices;
  for (const Value& isa : IsaChoices(device)) {
    for (const Extension& more : kExtensions) {
      const bool has = more.dot == Dot::kAmx ? HasAmx(device) : device.features.contains(more.name);
      if (has && MultipliesBytes(q) && isa.word == more.base) choices.emplace_back(more.name);
    }
    if (!isa.word.starts_with("sve")) choices.push_back(isa);
  }
  if (choices.empty()) choices.emplace_back("neon");
  return choices;
}

// With no tile and no blocks yet.
PanelLoops Arithmetic(const Quantized& q, const std::string& isa, bool unpacks) {
  const Extension* more = std::ranges::find(kExtensions, isa, &Extension::name);
  const bool is_plain = more == std::end(kExtensions);
  const Held unpacked = MultipliesBytes(q) ? Held::kSmallBytes : Held::kFloats;
  return {.isa = IsaNamed(is_plain ? isa : more->base),
          .dot = !MultipliesBytes(q) ? Dot::kFloats
                 : is_plain          ? Dot::kPlain
                                     : more->dot,
          .held = unpacks       ? unpacked
                  : q.bits == 4 ? Held::kNibbles
                                : Held::kBytes};
}

const PanelTileKernels& KernelsOf(const PanelLoops& loops) {
  return PanelTileKernelsFor(loops.isa, loops.dot, loops.held);
}

bool Unpacks(const Config& c) { return c.Find("unpack") && c["unpack"] != 0; }

// The most rows that a tile of this many vectors can have, or 0.
int MostRows(const PanelLoops& loops, int64_t vectors) {
  if (loops.dot == Dot::kAmx) return vectors <= 2 ? kAmxTileRows : 0;
  return std::ranges::count_if(KernelsOf(loops).tiles, [&](const auto& of_rows) {
    return of_rows[std::countr_zero<uint64_t>(vectors)] != nullptr;
  });
}

// With signed codes and no zeros, no row of A needs its sum. AMX reads 16 rows of 64 bytes at once.
bool CanLeaveBytes(const Matmul& p) {
  const Quantized& q = *p.quantized;
  return q.a && q.bits == 8 && q.is_signed && !q.zeros && p.m % 16 == 0 && p.k % 64 == 0;
}

int64_t RowBytes(const Matmul& p) { return p.k * (MultipliesBytes(*p.quantized) ? 1 : 4); }

std::vector<int64_t> Depths() { return {128, 256, 512, 1024, 2048, 4096}; }
std::vector<int64_t> Heights() { return {12, 24, 48, 96, 192, 384, 768}; }

class PanelFamily : public Family {
 public:
  explicit PanelFamily(std::string name) : Family(std::move(name), Backend::kCpu) {}

  absl::string_view variant() const final { return kQuantizedVariant; }

  Shape Tile(const Config& c) const final { return {c["rows"], 16 * c["vectors"], c["depth"]}; }

  absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const Problem& problem, const Config& c,
                                                 Device& device) const final {
    PanelLoops loops = Arithmetic(QuantizedOf(problem), c.word("isa"), Unpacks(c));
    if (c.word("convert") == "none")
      loops.dot = problem.dtype() == DType::kQasymm8 ? Dot::kAmxOfUint8 : Dot::kAmxOfInt8;
    loops.rows = c["rows"];
    loops.vectors = c["vectors"];
    loops.height = c.Find("height") ? c["height"] : MatmulOf(problem).m;
    loops.depth = c["depth"];
    loops.threads = c["threads"];
    loops.shares_a = c.word("convert") == "shared";
    return CpuPlan::Make<PanelPlan>(device, problem, loops);
  }

 protected:
  Space CommonSpace(const Problem& problem, const DeviceInfo& device) const {
    const Matmul& p = MatmulOf(problem);
    Space space(name());
    space.Parameter("isa", PanelIsas(*p.quantized, device)).Parameter("vectors", {1, 2, 4});
    std::vector<int64_t> rows = {1, 2, 3, 4, 6, 8};
    if (HasAmx(device) && MultipliesBytes(*p.quantized))
      rows.insert(rows.end(), {32, 64, kAmxTileRows});
    AddBlockSize(space, "rows", rows, p.m);
    AddBlockSize(space, "depth", Depths(), p.k);
    std::vector<Value> conversions = {"own", "shared"};
    if (HasAmx(device) && CanLeaveBytes(p)) conversions.emplace_back("none");
    return space.Parameter("threads", ThreadChoices(problem, device))
        .Parameter("convert", conversions)
        .Require(
            "only AMX reads A in place",
            [](const Config& c) { return c.word("convert") != "none" || c.word("isa") == kAmx; })
        .Require("the tile fits the registers",
                 [q = p.quantized](const Config& c) {
                   return c["rows"] <=
                          MostRows(Arithmetic(*q, c.word("isa"), Unpacks(c)), c["vectors"]);
                 })
        .Require("AMX multiplies whole bytes, and at least 32 rows if there are that many",
                 [bits = p.quantized->bits, least = std::min(p.m, kAmxSide)](const Config& c) {
                   return c.word("isa") != kAmx ||
                          ((bits == 8 || Unpacks(c)) && c["rows"] >= least);
                 })
        .Require("A is shared only between several threads, and if it is at most 16 MiB",
                 [fits = p.batch * p.m * RowBytes(p) <= 16 << 20](const Config& c) {
                   return c.word("convert") != "shared" || (fits && c["threads"] > 1);
                 });
  }

  // After each span, AMX's sums must pass through memory.
  static bool SuitsAmx(const Matmul& p, const DeviceInfo& device, bool unpacks) {
    const Quantized& q = *p.quantized;
    return HasAmx(device) && MultipliesBytes(q) && (q.bits == 8 || unpacks) && p.m > 4 &&
           q.group >= 64;
  }

  Config CommonGuess(const Problem& problem, const DeviceInfo& device, bool unpacks) const {
    const Matmul& p = MatmulOf(problem);
    const std::string isa =
        SuitsAmx(p, device, unpacks) ? kAmx : PanelIsas(*p.quantized, device).front().word;
    const PanelLoops loops = Arithmetic(*p.quantized, isa, unpacks);
    const int vectors = MostRows(loops, 4) >= std::min<int64_t>(p.m, 4) ? 4 : 2;
    const int threads = DefaultThreads(problem, device);
    // Converting a row takes about as long as multiplying it by a hundred columns.
    const bool shares = threads > 1 && p.m > 2 &&
                        (isa == kAmx ? p.m < 128 * threads && p.n < 512 * threads
                                     : p.m < 48 * threads && p.n < 2000 * threads);
    const bool leaves = isa == kAmx && CanLeaveBytes(p);
    return Config(
        name(),
        {{"isa", isa},
         {"vectors", vectors},
         {"rows", std::min(MostRows(loops, vectors), shares && !leaves ? 64 : kAmxTileRows)},
         {"depth", loops.held == Held::kFloats ? 256
                   : isa == kAmx               ? 1024
                                               : 2048},
         {"threads", threads},
         {"convert", leaves   ? "none"
                     : shares ? "shared"
                              : "own"}});
  }
};

class PanelStream final : public PanelFamily {
 public:
  PanelStream() : PanelFamily("qstream") {}

  absl::Status Supports(const Problem& problem, const DeviceInfo&) const override {
    return Need(MatmulOf(problem).m <= 32, "it is for at most 32 rows");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    return CommonSpace(problem, device);
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const Config first = CommonGuess(problem, device, false);
    return {first, Config(first).Set("vectors", 1), Config(first).Set("depth", 4096),
            Config(first).Set("vectors", 2).Set("rows", 8), Config(first).Set("depth", 512)};
  }
};

class PanelBlocks final : public PanelFamily {
 public:
  PanelBlocks() : PanelFamily("qblocked") {}

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    const Matmul& p = MatmulOf(problem);
    Space space = CommonSpace(problem, device);
    AddBlockSize(space, "height", Heights(), p.m);
    return space.Parameter("unpack", {0, 1})
        .Require("bytes that are multiplied as they are need no unpacking",
                 [can = CanUnpack(p)](const Config& c) { return can || !Unpacks(c); })
        .Require("one block that is not unpacked is `qstream`",
                 [m = p.m, can = CanUnpack(p)](const Config& c) {
                   return m > 32 || !can || Unpacks(c) || c["height"] < m;
                 })
        .Require("a block of A is at most 16 MiB", [bytes = RowBytes(p)](const Config& c) {
          return c["height"] == Heights().front() || c["height"] * bytes <= 16 << 20;
        });
  }

  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override {
    const Matmul& p = MatmulOf(problem);
    Config first = CommonGuess(problem, device, CanUnpack(p));
    const int64_t fitting = device.l2_bytes / 2 / (RowBytes(p) + 1);
    const int64_t height = SizeUpTo(Heights(), std::clamp<int64_t>(fitting, 48,
                                                                   first.word("isa") == kAmx ? 384
                                                                   : CanUnpack(p)            ? 192
                                                                                             : 96));
    first.Set("height", height).Set("unpack", CanUnpack(p) ? 1 : 0);
    const bool shares = first.word("convert") == "shared";
    return {first, Config(first).Set("depth", 512),
            Config(first).Set("convert", shares ? "own" : "shared"),
            Config(first).Set("height", 24), Config(first).Set("unpack", 0)};
  }

 private:
  static bool CanUnpack(const Matmul& p) {
    return p.quantized->bits == 4 || !MultipliesBytes(*p.quantized);
  }
};

}  // namespace

std::unique_ptr<Family> MakeQStreamFamily() { return std::make_unique<PanelStream>(); }
std::unique_ptr<Family> MakeQBlockedFamily() { return std::make_unique<PanelBlocks>(); }

}  // namespace hone::cpu
