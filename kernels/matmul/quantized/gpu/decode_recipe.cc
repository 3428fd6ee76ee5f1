#include "kernels/matmul/quantized/gpu/decode_recipe.h"

#include <bit>

#include "base/status.h"
#include "kernels/matmul/quantized/gpu/decode.cl.inc"
#include "kernels/matmul/quantized/gpu/decode_ptx.cl.inc"

namespace hone::gpu {

absl::Status NeedDecoding(const Problem& problem) {
  const Quantized& q = QuantizedOf(problem);
  const int64_t k = MatmulOf(problem).k;
  if (problem.dtype() != DType::kF32 && k > 0 && k % 16 == 0 && (!q.a || k <= kMostExactTerms) &&
      (q.groups == 1 || std::has_single_bit<uint64_t>(q.group))) {
    return absl::OkStatus();
  }
  return InvalidArgument(
      "it needs an A that is not f32, K a multiple of 16 and for integers at "
      "most 32768, and groups that are a power of two");
}

int64_t GroupsOfSlice(const Problem& problem, int64_t depth) {
  const Quantized& q = QuantizedOf(problem);
  return q.a ? 0 : q.groups == 1 ? 1 : CeilDiv(depth, q.group);
}

Recipe DecodingProduct(const Problem& problem, const DeviceInfo& device, const Config& config,
                       const Tiling& tiling) {
  const DType dtype = problem.dtype();
  Recipe recipe = QuantizedProduct(problem, device, config, tiling);
  recipe.Define("BK", tiling.k).Define("SLICE_GROUPS", GroupsOfSlice(problem, tiling.k));
  recipe.Define("FACTOR_BYTES", SizeOf(dtype));
  if (IsFloat(dtype)) {
    const absl::string_view type = NameOf(dtype);
    recipe.Define("MMA_FORM", absl::StrCat("\"m16n8k16.row.col.f32.", type, ".", type, ".f32\""));
    recipe.Define("PAIR_TYPE", absl::StrCat("\"", type, "x2\""));
    recipe.Define("ROUNDERS", dtype == DType::kF16 ? "0x64006400" : "0x43004300");
    recipe.Define("ONES", dtype == DType::kF16 ? "0x3c003c00" : "0x3f803f80");
  } else {
    const char* type = dtype == DType::kQasymm8 ? "u8" : "s8";
    recipe.Define("MMA_FORM", absl::StrCat("\"m16n8k32.row.col.s32.s8.", type, ".s32\""));
  }
  return recipe.Append(kDecodePtxSource).Append(kDecodeSource);
}

}  // namespace hone::gpu
