// Arm Compute Library's three matmul designs, which differ in what they pack first: `native`
// nothing, `reshaped_rhs` B, and `reshaped` both operands.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "kernels/matmul/gpu/blocks.cl.inc"
#include "kernels/matmul/gpu/product_recipe.h"

namespace hone::gpu {
namespace {

// The names of one operand's parameters.
struct Packing {
  Side (*side)(const Problem&);
  const char* block;
  const char* strip;
  const char* interleave;
  const char* transpose;
  const char* kernel;
  Memory memory;

  // Of one matrix, in elements; a multiple of 16 bytes, so that the next is aligned too.
  int64_t PackedSize(const Side& s, const Config& c) const {
    return RoundUp(RoundUp(s.extent, c[block] * c[strip]) * RoundUp(s.depth, c["k0"]), 8);
  }
};

constexpr Packing kPackA = {Side::A,         "m0", "v0", "interleave_a", "transpose_a", "pack_a",
                            Memory::kPackedA};
constexpr Packing kPackB = {Side::B,         "n0", "h0", "interleave_b", "transpose_b", "pack_b",
                            Memory::kPackedB};

class BlockMatmul : public RecipeFamily {
 public:
  BlockMatmul(const char* name, std::vector<Packing> packings)
      : RecipeFamily(name), packings_(std::move(packings)) {}

  absl::Status Supports(const Problem& problem, const DeviceInfo& device) const override {
    if (packings_.empty()) return absl::OkStatus();
    if (MatmulOf(problem).k == 0) return Need(false, "there is nothing to pack");
    return NeedAConfig(problem, device, "a packed copy would be mostly padding");
  }

  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override {
    const Matmul& p = MatmulOf(problem);
    Space space(name());
    space.Parameter("m0", {1, 2, 3, 4, 5, 6, 7, 8})
        .Parameter("n0", {1, 2, 3, 4, 8, 16})
        .Parameter("k0", {2, 3, 4, 8, 16})
        .Parameter("group_m", packings_.size() == 2 ? std::vector<Value>{1, 8} : PowersOfTwo(1, 16))
        .Parameter("group_n", {1, 16, 64})
        .Require("group_m * group_n fits the device's work group, and 256",
                 [most = std::min<int64_t>(device.max_work_group, 256)](const Config& c) {
                   return c["group_m"] * c["group_n"] <= most;
                 })
        .Require("the block is no larger than the result", [m = p.m, n = p.n](const Config& c) {
          return c["m0"] <= std::max<int64_t>(m, 1) && c["n0"] <= CeilPowerOfTwo(n);
        });
    for (const Packing& packing : packings_) {
      space.Parameter(packing.strip, {1, 4, 16})
          .Parameter(packing.interleave, {0, 1})
          .Parameter(packing.transpose, {0, 1})
          .Require(
              absl::StrCat("interleaving needs ", packing.strip, " above 1"),
              [packing](const Config& c) { return c[packing.strip] > 1 || !c[packing.interleave]; })
          .Require("a packed copy has at most 16 MiB of padding",
                   [packing, side = packing.side(problem), batch = p.batch](const Config& c) {
                     return (packing.PackedSize(side, c) - side.matrix_size) * batch <= 4 << 20;
                   });
    }
    return space;
  }

  std::vector<Config> Suggest(const Problem&, const DeviceInfo& device) const override {
    std::vector<Config> configs;
    for (const auto& [m0, n0] : {std::pair{4, device.is_gpu ? 4 : 16}, {8, 8}}) {
      Config& config = configs.emplace_back(Config(name(), {{"m0", m0},
                                                            {"n0", n0},
                                                            {"k0", 4},
                                                            {"group_m", 8},
                                                            {"group_n", device.is_gpu ? 16 : 1}}));
      for (const Packing& packing : packings_) {
        config.Set(packing.strip, device.is_gpu ? 16 : 1)
            .Set(packing.interleave, int{device.is_gpu});
        config.Set(packing.transpose, 0);
      }
    }
    return configs;
  }

  Shape Tile(const Config& c) const override {
    return {c["m0"] * c["group_m"], c["n0"] * c["group_n"], c["k0"]};
  }

  Recipe RecipeFor(const Problem& problem, const Config& c,
                   const DeviceInfo& device) const override {
    Recipe recipe = StartProduct(problem, device);
    for (const char* name : {"m0", "n0", "k0", "group_m", "group_n", "v0", "h0", "interleave_a",
                             "interleave_b", "transpose_a", "transpose_b"}) {
      recipe.Define(absl::AsciiStrToUpper(name), c.Find(name) ? c[name] : 1);
    }
    recipe.Define("PACK_GROUP", PackGroup(device)).Define("K_UNROLL", device.is_gpu ? c["k0"] : 1);
    const Side a = Pack(kPackA, problem, c, device, recipe);
    const Side b = Pack(kPackB, problem, c, device, recipe);
    const Shape tile = Tile(c);
    AddProduct(problem, device, c, {tile[0], tile[1], tile[2], c["group_m"] * c["group_n"]}, a, b,
               recipe);
    return recipe.Append(kBlocksSource);
  }

 private:
  static int64_t PackGroup(const DeviceInfo& device) {
    return std::min<int64_t>(128, device.max_work_group);
  }

  // Adds the operand's packing launch, if the config has its parameters.
  static Side Pack(const Packing& packing, const Problem& problem, const Config& c,
                   const DeviceInfo& device, Recipe& recipe) {
    Side side = packing.side(problem);
    const bool packed = c.Find(packing.strip) != nullptr;
    recipe.Define(absl::AsciiStrToUpper(packing.kernel), packed);
    if (!packed) return side;
    side.matrix_size = packing.PackedSize(side, c);
    const int64_t blocks =
        side.matrices * CeilDiv(side.extent, c[packing.block]) * CeilDiv(side.depth, c["k0"]);
    recipe.launches.push_back({
        packing.kernel,
        {{"from", side.memory},
         {"to", packing.memory},
         recipe.Index("extent", side.extent),
         recipe.Index("k", side.depth),
         recipe.Index("pitch", side.pitch),
         {"matrices", side.matrices},
         {"packed_size", side.matrix_size}},
        CeilDiv(blocks, PackGroup(device)),
        PackGroup(device),
    });
    if (packing.memory == Memory::kPackedB && MatmulOf(problem).constant_b) {
      recipe.launches.back().constant_layout =
          absl::StrCat("blocks ", NameOf(problem.dtype()), " ", side.along_k, " ", c["k0"], " ",
                       c[packing.block], " ", c[packing.strip], " ", c[packing.interleave], " ",
                       c[packing.transpose]);
    }
    recipe.scratch_bytes[packing.memory] = side.matrices * side.matrix_size * side.element_bytes;
    side.memory = packing.memory;
    return side;
  }

  const std::vector<Packing> packings_;
};

}  // namespace

std::unique_ptr<Family> MakeNativeMatmul() {
  return std::make_unique<BlockMatmul>("native", std::vector<Packing>());
}

std::unique_ptr<Family> MakeReshapedRhsMatmul() {
  return std::make_unique<BlockMatmul>("reshaped_rhs", std::vector{kPackB});
}

std::unique_ptr<Family> MakeReshapedMatmul() {
  return std::make_unique<BlockMatmul>("reshaped", std::vector{kPackA, kPackB});
}

}  // namespace hone::gpu
