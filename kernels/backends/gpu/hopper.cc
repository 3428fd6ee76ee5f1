#include "kernels/backends/gpu/hopper.h"

#include <algorithm>

#include "kernels/backends/gpu/hopper.cl.inc"
#include "kernels/backends/gpu/tensor_maps.cl.inc"

namespace hone::gpu {
namespace {

absl::string_view PtxTypeOf(DType dtype) {
  return IsFloat(dtype) ? NameOf(dtype) : LowestOf(dtype) < 0 ? "s8" : "u8";
}

// OpenCL has no call that describes a tensor, so a kernel does.
Launch Describing(const std::vector<TensorMap>& maps) {
  constexpr size_t kTensors = 5;
  Launch launch = {"describe", {{"maps", Memory::kTensorMaps}}, 1, 32};
  std::vector<int64_t> layouts;
  for (size_t i = 0; i < kTensors; ++i) {
    const TensorMap& map = maps[std::min(i, maps.size() - 1)];
    launch.arguments.push_back({absl::StrCat("tensor_", i), map.memory});
    layouts.insert(layouts.end(), {map.offset, map.swizzled});
    for (const auto* fields : {&map.sizes, &map.strides, &map.box})
      layouts.insert(layouts.end(), fields->begin(), fields->end());
  }
  launch.arguments.push_back({"layouts", std::move(layouts)});
  return launch;
}

}  // namespace

// The instruction names each of an item's sums, so its text depends on the width.
void DefineWgmma(absl::string_view name, const Wgmma& w, Recipe& recipe) {
  const bool real = IsFloat(w.a);
  const int64_t adds = w.width / 2, b = adds + 1, a = adds + 2;
  std::string text = absl::StrCat(
      "{ .reg .pred p; setp.ne.u32 p, %", adds, ", 0; wgmma.mma_async.sync.aligned.m64n", w.width,
      real ? "k16.f32." : "k32.s32.", PtxTypeOf(w.a), ".", PtxTypeOf(w.b), " {");
  std::string sums;
  for (int64_t i = 0; i < adds; ++i) {
    absl::StrAppend(&text, i ? ",%" : "%", i);
    absl::StrAppend(&sums, i ? ", " : "", real ? "\"+f\"" : "\"+r\"", "((sums)[", i, "])");
  }
  absl::StrAppend(&text, w.a_in_registers
                             ? absl::StrCat("}, {%", a, ",%", a + 1, ",%", a + 2, ",%", a + 3, "}")
                             : absl::StrCat("}, %", a));
  absl::StrAppend(&text, ", %", b, ", p", real ? ", 1, 1" : "");
  if (real && !w.a_in_registers) absl::StrAppend(&text, ", ", !w.a_along_k);
  if (real) absl::StrAppend(&text, ", ", !w.b_along_k);
  recipe.Define(
      absl::StrCat(name, "(sums, a, b, adds)"),
      absl::StrCat(
          "asm volatile(\"//90a ", text, "; }\\n\" : ", sums, R"( : "r"((uint)(adds)), "l"(b), )",
          w.a_in_registers ? R"("r"((a)[0]), "r"((a)[1]), "r"((a)[2]), "r"((a)[3]))" : R"("l"(a))",
          " : \"memory\")"));
}

void AddTensorMaps(std::vector<TensorMap> maps, absl::string_view kernel, const DeviceInfo& device,
                   Recipe& recipe) {
  recipe.Define("MAPS", maps.size()).Append(kHopperSource);
  const auto user = std::ranges::find(recipe.launches, kernel, &Launch::kernel);
  if (device.backend == Backend::kCuda) {
    user->arguments.push_back({"maps", std::move(maps)});
    return;
  }
  user->arguments.push_back({"maps", Memory::kTensorMaps});
  recipe.scratch_bytes[Memory::kTensorMaps] = TensorMap::kBytes * std::ssize(maps);
  recipe.launches.insert(user, Describing(maps));
  recipe.Append(kTensorMapsSource);
}

}  // namespace hone::gpu
