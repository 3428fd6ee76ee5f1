// Copies B, its scales and its zeros into panels.

#ifndef HONE_KERNELS_MATMUL_QUANTIZED_CPU_PANEL_PACKING_H_
#define HONE_KERNELS_MATMUL_QUANTIZED_CPU_PANEL_PACKING_H_

#include "kernels/core/plan.h"
#include "kernels/matmul/quantized/quantized.h"

namespace hone::cpu {

// Writes panel `from` of B as panel `to` of `packed`, whose parts lie at `offsets`. B is not in
// panels already.
void PackPanel(const Matmul& matmul, const Operands& operands, int64_t from, int64_t to,
               const PanelOffsets& offsets, std::byte* packed);

}  // namespace hone::cpu

#endif  // HONE_KERNELS_MATMUL_QUANTIZED_CPU_PANEL_PACKING_H_
