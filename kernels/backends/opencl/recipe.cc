#include "kernels/backends/opencl/recipe.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "kernels/backends/opencl/element.cl.inc"

namespace hone::opencl {

Recipe::Recipe(const Problem& problem, const DeviceInfo& device, double reach)
    : wide_index(reach > 0x1p31 - 0x1p24) {
  Define(absl::StrCat("DTYPE_", absl::AsciiStrToUpper(NameOf(problem.dtype()))), 1);
  Define("ELEMENT_BYTES", SizeOf(problem.dtype()));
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

Argument Recipe::Index(std::string name, int64_t value) const {
  if (wide_index) return {std::move(name), value};
  return {std::move(name), static_cast<int32_t>(value)};
}

std::vector<std::pair<std::string, std::string>> BinaryEdits(absl::string_view source) {
  constexpr char kMark[] = "//90a ";
  if (!absl::StrContains(source, kMark)) return {};
  return {{kMark, ""}, {".target sm_90", ".target sm_90a"}};
}

}  // namespace hone::opencl
