// Writes a recipe out for programs that do not use hone.

#ifndef HONE_KERNELS_BACKENDS_OPENCL_RUNTIME_EMIT_H_
#define HONE_KERNELS_BACKENDS_OPENCL_RUNTIME_EMIT_H_

#include "kernels/backends/opencl/recipe.h"
#include "kernels/core/family.h"

namespace hone::opencl {

// kernel.cl and launch.json, as docs/families.md describes them.
SourceFiles EmitRecipe(const Problem& problem, const Config& config, const Recipe& recipe);

}  // namespace hone::opencl

#endif  // HONE_KERNELS_BACKENDS_OPENCL_RUNTIME_EMIT_H_
