// Softmax's families, in the order in which they serve a problem that is not tuned. Each is
// described at the top of its own file.

#include "kernels/backends/cpu/cpu_family.h"
#include "kernels/softmax/softmax.h"

namespace hone {
namespace cpu {
std::unique_ptr<Family> MakeRowsFamily();
std::unique_ptr<Family> MakeAcrossFamily();
std::unique_ptr<Family> MakeStridedFamily();
std::unique_ptr<Family> MakeFoldedFamily();
}  // namespace cpu
namespace gpu {
std::unique_ptr<Family> MakeSerialSoftmax();
std::unique_ptr<Family> MakeParallelSoftmax();
std::unique_ptr<Family> MakeStagedSoftmax();
std::unique_ptr<Family> MakeSplitSoftmax();
std::unique_ptr<Family> MakeRegistersSoftmax();
std::unique_ptr<Family> MakeCooperativeSoftmax();
std::unique_ptr<Family> MakeColumnsSoftmax();
}  // namespace gpu

namespace {

bool HasManyShortRows(const Problem& problem, const DeviceInfo&) {
  const Softmax& p = SoftmaxOf(problem);
  if (p.outer < 8) return false;
  return p.inner > 1 ? p.inner < 8 || (p.inner < 32 && p.inner % 8 != 0) : p.width < 64;
}

bool HasFewLongColumns(const Problem& problem, const DeviceInfo& device) {
  const Softmax& p = SoftmaxOf(problem);
  const bool wastes_lanes = p.inner < 64 && p.inner % 8 != 0;
  const bool lacks_work = p.outer * CeilDiv(p.inner, 64) < cpu::DefaultThreads(problem, device);
  return p.width >= 128 && (wastes_lanes || lacks_work);
}

}  // namespace

std::vector<FamilyRule> SoftmaxFamilies() {
  using Shared = std::shared_ptr<const Family>;
  const Shared across = cpu::MakeAcrossFamily(), folded = cpu::MakeFoldedFamily();
  std::vector<FamilyRule> rules = {
      {across, HasManyShortRows},   // a short row cannot fill a vector, so each lane takes one
      {folded, HasFewLongColumns},  // too few columns to fill the lanes, or to feed the threads
      {cpu::MakeRowsFamily()},      // any last axis
      {cpu::MakeStridedFamily()},   // any other axis
      {across},
      {folded},
  };
#ifdef HONE_OPENCL
  const Shared serial = gpu::MakeSerialSoftmax(), split = gpu::MakeSplitSoftmax();
  const Shared registers = gpu::MakeRegistersSoftmax();
  const Shared cooperative = gpu::MakeCooperativeSoftmax();
  using P = const Problem&;
  using D = const DeviceInfo&;
  const auto has_few_rows = [](P p, D d) { return SoftmaxOf(p).outer < d.compute_units; };
  const FamilyRule on_gpu[] = {
      // On the host's cores a barrier costs more than a row, so one work item takes each.
      {serial, [](P, D d) { return !d.is_gpu; }},
      // A row is read once. Wider ones leave room for too few work groups at a time.
      {registers, [](P p, D) { return SoftmaxOf(p).width <= 24576; }},
      // One work group a row would leave compute units idle, so several share it.
      {cooperative, has_few_rows},
      {split, [=](P p, D d) { return has_few_rows(p, d) && SoftmaxOf(p).width >= 32768; }},
      // Any last axis, in passes.
      {gpu::MakeParallelSoftmax()},
      {registers},
      {cooperative},
      {serial},
      {gpu::MakeStagedSoftmax()},
      {split},
      // Any other axis.
      {gpu::MakeColumnsSoftmax()},
  };
  rules.insert(rules.end(), std::begin(on_gpu), std::end(on_gpu));
#endif
  return rules;
}

}  // namespace hone
