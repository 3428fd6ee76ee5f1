#include "kernels/backends/gpu/recipe.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "kernels/backends/gpu/element.cl.inc"
#include "kernels/backends/gpu/language.cl.inc"

namespace hone::gpu {

Recipe::Recipe(DType dtype, const DeviceInfo& device, double reach)
    : wide_index(reach > 0x1p31 - 0x1p24) {
  Define(absl::StrCat("DTYPE_", absl::AsciiStrToUpper(NameOf(dtype))), 1);
  Define("ELEMENT_BYTES", SizeOf(dtype));
  Define("WIDE_INDEX", wide_index);
  Define("HAS_PTX", device.features.contains(kPtx));
  Define("HAS_MMA", device.features.contains(kMma));
  Append(kElementSource);
}

Recipe& Recipe::Define(absl::string_view name, const absl::AlphaNum& value) {
  absl::StrAppend(&definitions, "#define ", name, " ", value, "\n");
  return *this;
}

Recipe& Recipe::Append(absl::string_view text) {
  absl::StrAppend(&body, "\n", text);
  return *this;
}

std::string Recipe::Source() const {
  return absl::StrCat(is_users ? "" : kLanguageSource, definitions, body);
}

Recipe& Recipe::Pool(absl::string_view kernel, int64_t bytes) {
  for (Launch& launch : launches) {
    if (launch.kernel == kernel) launch.pool_bytes = bytes;
  }
  return Define("POOL_BYTES", bytes);
}

Plan::Preparation Recipe::Preparation() const {
  const auto launch = std::ranges::find_if(launches, &Launch::constant);
  if (launch == launches.end()) return {};
  std::string layout = launch->constant_layout;
  for (const Argument& argument : launch->arguments) {
    std::visit(
        [&]<typename T>(const T& value) {
          if constexpr (std::is_arithmetic_v<T>) absl::StrAppend(&layout, " ", value);
        },
        argument.value);
  }
  return {std::move(layout), scratch_bytes.at(Memory::kPackedB)};
}

Argument Recipe::Index(std::string name, int64_t value) const {
  if (wide_index) return {std::move(name), value};
  return {std::move(name), static_cast<int32_t>(value)};
}

std::vector<std::pair<std::string, std::string>> BinaryEdits(absl::string_view source) {
  constexpr char kMark[] = "//90a ";
  if (!absl::StrContains(source, kMark)) return {};
  return {{kMark, ""}, {".target sm_90", ".target sm_90a"}};
}

}  // namespace hone::gpu
