// Matmul's families, in the order in which they serve a problem that is not tuned. Each is
// described at the top of its own file.

#include "kernels/matmul/cpu/regimes.h"
#include "kernels/matmul/matmul.h"

namespace hone {
namespace gpu {
std::unique_ptr<Family> MakeNativeMatmul();
std::unique_ptr<Family> MakeReshapedRhsMatmul();
std::unique_ptr<Family> MakeReshapedMatmul();
std::unique_ptr<Family> MakeTiledMatmul();
std::unique_ptr<Family> MakeStreamMatmul();
std::unique_ptr<Family> MakeStreamMmaMatmul();
std::unique_ptr<Family> MakeMmaMatmul();
std::unique_ptr<Family> MakeWgmmaMatmul();
std::unique_ptr<Family> MakeTmaMatmul();
std::unique_ptr<Family> MakeQTiledMatmul();
std::unique_ptr<Family> MakeQStreamMmaMatmul();
std::unique_ptr<Family> MakeQWgmmaMatmul();
std::unique_ptr<Family> MakeQMmaMatmul();
}  // namespace gpu

namespace cpu {
std::unique_ptr<Family> MakeAmxFamily();
std::unique_ptr<Family> MakePackedFamily();
std::unique_ptr<Family> MakeDirectFamily();
std::unique_ptr<Family> MakeMatvecFamily();
std::unique_ptr<Family> MakeQStreamFamily();
std::unique_ptr<Family> MakeQBlockedFamily();

namespace {

bool PackingCostsMoreThanItSaves(const Problem& problem, const DeviceInfo& device) {
  const Matmul& p = MatmulOf(problem);
  if (IsResident(p, device) || IsBoundByStores(p, device)) return true;
  if (p.constant_b) return false;
  // Rows that straddle cache lines are worth packing for more than two tiles.
  if (IsBrief(p, device)) return p.m <= 12 || p.n % 16 == 0 || p.n <= 128;
  if (IsNear(problem, device)) return p.m <= (HasLineWideVectors(device) ? 40 : 12);
  return HasSlowCaches(device) && (p.m <= 16 || (p.m <= 48 && p.n * p.k * 4 > 4 * device.l2_bytes));
}

bool OneTileMeetsAFarB(const Problem& problem, const DeviceInfo& device) {
  const Matmul& p = MatmulOf(problem);
  return HasSlowCaches(device) && p.m > 4 && p.m <= 16 && !p.constant_b && !IsResident(p, device) &&
         !IsBoundByStores(p, device) && !IsBrief(p, device) && !IsNear(problem, device);
}

bool HasFewVectors(const Problem& problem, const DeviceInfo& device) {
  const Matmul& p = MatmulOf(problem);
  // Beyond a few vectors, streaming is ahead only where the matrix comes from far away.
  const bool is_far = ExceedsCache(problem, device) && !p.constant_b;
  if (!p.matrix_runs_along_k()) return p.vectors() <= (is_far ? 16 : 4);
  // Along k each sum ends with a reduction, which only a long row repays.
  return p.vectors() <= (p.k < 128 ? 1 : p.k < 512 || p.n == 8 || p.constant_b ? 4 : 8);
}

}  // namespace
}  // namespace cpu

std::vector<FamilyRule> MatmulFamilies() {
  using Shared = std::shared_ptr<const Family>;
  const Shared direct = cpu::MakeDirectFamily(), matvec = cpu::MakeMatvecFamily();
  const Shared amx = cpu::MakeAmxFamily(), qstream = cpu::MakeQStreamFamily();
  using P = const Problem&;
  using D = const DeviceInfo&;
  std::vector<FamilyRule> rules = {
      {amx, [](P p, D) { return MatmulOf(p).vectors() > 4 && MatmulOf(p).k >= 16; }},
      {direct, cpu::OneTileMeetsAFarB},  // it fetches the next block of B while it multiplies
      {matvec, cpu::HasFewVectors},      // the matrix is read once, in the order of its storage
      {direct, cpu::PackingCostsMoreThanItSaves},
      {cpu::MakePackedFamily()},  // any problem
      {direct},
      {matvec},
      {amx},
      // Quantised weights. So few tiles do not repay unpacking them in the cache.
      {qstream, [](P p, D) { return MatmulOf(p).m <= 16; }},
      {cpu::MakeQBlockedFamily()},
      {qstream},
  };
#ifdef HONE_OPENCL
  const Shared native = gpu::MakeNativeMatmul(), stream = gpu::MakeStreamMatmul();
  const Shared wgmma = gpu::MakeWgmmaMatmul(), tma = gpu::MakeTmaMatmul();
  const Shared qwgmma = gpu::MakeQWgmmaMatmul();
  const FamilyRule on_gpu[] = {
      // On the host's cores, local memory and barriers only cost.
      {native, [](P, D d) { return !d.is_gpu; }},
      // Memory bounds it, and a tile would be mostly padding.
      {gpu::MakeStreamMmaMatmul()},
      {stream, [](P p, D) { return MatmulOf(p).vectors() <= 4; }},
      // Tensor cores where there are any. Through OpenCL, the copy engine costs one more launch.
      {tma, [](P p, D d) { return d.backend == Backend::kCuda || p.flops() > 1e10; }},
      // Hopper's take 64 rows at a time.
      {wgmma, [](P p, D) { return MatmulOf(p).m > 48 && MatmulOf(p).n > 16; }},
      {gpu::MakeMmaMatmul()},
      // Any GPU with local memory.
      {gpu::MakeTiledMatmul()},
      {wgmma},
      {tma},
      // Any device.
      {native},
      {gpu::MakeReshapedRhsMatmul()},
      {gpu::MakeReshapedMatmul()},
      {stream},
      // Quantised weights.
      {gpu::MakeQStreamMmaMatmul()},
      {qwgmma, [](P p, D) { return MatmulOf(p).m > 16; }},
      {gpu::MakeQMmaMatmul()},
      {qwgmma},
      {gpu::MakeQTiledMatmul()},
  };
  rules.insert(rules.end(), std::begin(on_gpu), std::end(on_gpu));
#endif
  return rules;
}

}  // namespace hone
