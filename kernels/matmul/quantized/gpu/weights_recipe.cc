#include "kernels/matmul/quantized/gpu/weights_recipe.h"

#include <algorithm>

#include "kernels/matmul/quantized/gpu/weights.cl.inc"

namespace hone::gpu {
namespace {

Memory InputOf(const Quantized::Table& table) { return {Memory::kInput, table.input}; }

Launch Packing(const Matmul& p, const PanelOffsets& at, int64_t group_size) {
  const Quantized& q = *p.quantized;
  const Quantized::Table zeros = q.zeros.value_or(q.codes);
  const auto steps = [](const Quantized::Table& table) {
    return std::vector{table.row_stride, table.column_stride};
  };
  return {"pack_weights",
          {{"b", InputOf(q.codes)},
           {"scales", InputOf(q.scales)},
           {"zeros", InputOf(zeros)},
           {"packed", Memory::kPackedB},
           {"b_steps", steps(q.codes)},
           {"scale_steps", steps(q.scales)},
           {"zero_steps", steps(zeros)},
           {"scales_at", at.scales},
           {"zeros_at", at.zeros},
           {"totals_at", at.totals},
           {"n", p.n},
           {"k", p.k},
           {"words", q.words},
           {"groups", q.groups},
           {"in_pairs", int32_t{q.packing == Quantized::Packing::kPairs}},
           {"code_offset", q.code_offset()},
           {"zero_offset", q.zero_offset()}},
          CeilDiv(q.panels * q.words * kPanelWidth, group_size),
          group_size,
          PanelLayout(p)};
}

}  // namespace

PanelPlaces::PanelPlaces(const Matmul& p)
    : packs(p.quantized->packing != Quantized::Packing::kPanels && p.k > 0),
      at(p, packs ? p.quantized->panels : 0),
      codes(packs ? Memory::kPackedB : InputOf(p.quantized->codes)),
      scales(packs ? Memory::kPackedB : InputOf(p.quantized->scales)),
      zeros(packs || !p.quantized->zeros ? scales : InputOf(*p.quantized->zeros)) {}

Recipe QuantizedProduct(const Problem& problem, const DeviceInfo& device, const Config& config,
                        const Tiling& tiling) {
  const Matmul& p = MatmulOf(problem);
  const Quantized& q = *p.quantized;
  const auto [packs, at, codes, scales, zeros] = PanelPlaces(p);
  const int64_t pack_group = std::min<int64_t>(128, device.max_work_group);
  Recipe recipe = StartProduct(problem, device);
  recipe.Define("BITS", q.bits).Define("HAS_ZEROS", q.zeros.has_value());
  recipe.Define("PACK_GROUP", pack_group).Define("EXACT_TERMS", kMostExactTerms);
  if (packs) {
    recipe.launches.push_back(Packing(p, at, pack_group));
    recipe.scratch_bytes[Memory::kPackedB] = at.end;
  }
  const Side b = {.extent = p.n, .along_k = false, .memory = codes};
  AddProduct(problem, device, config, tiling, Side::A(problem), b, recipe);

  const Quantization a = q.a.value_or(Quantization());
  std::vector<Argument>& arguments = recipe.launches[packs ? 1 : 0].arguments;
  arguments.insert(arguments.end(), {{"scale_bytes", scales},
                                     {"zero_bytes", zeros},
                                     {"scales_at", at.scales},
                                     {"zeros_at", at.zeros},
                                     {"totals_at", at.totals},
                                     recipe.Index("panels", q.panels),
                                     recipe.Index("words", q.words),
                                     recipe.Index("groups", q.groups),
                                     {"zero_offset", q.zero_offset()},
                                     {"a_scale", static_cast<float>(a.scale)},
                                     {"a_zero", a.zero_point}});
  // A constant makes the division by it cheap.
  recipe.Define("GROUP_OF(l)", q.groups > 1 ? absl::StrCat("((l) / ", q.group, ")") : "0");
  return recipe.Append(kWeightsSource);
}

void AddQuantizedSplitRules(const Problem& problem, const DeviceInfo& device,
                            const TilingOf& tiling_of, Space& space) {
  AddSplitRules(problem, device, tiling_of, space);
  if (!QuantizedOf(problem).a) return;
  space.Require("splits are added as floats, so integers have one",
                [](const Config& c) { return c["split"] == 1; });
}

}  // namespace hone::gpu
