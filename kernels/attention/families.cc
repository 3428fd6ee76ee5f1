// Attention's families, in the order in which they serve a problem that is not tuned. Each is
// described at the top of its own file.

#include "kernels/attention/attention.h"
#include "kernels/core/family.h"

namespace hone {
namespace cpu {
std::unique_ptr<Family> MakeBlockedAttention();
std::unique_ptr<Family> MakeDecodingAttention();
}  // namespace cpu
namespace gpu {
std::unique_ptr<Family> MakeOnlineAttention();
std::unique_ptr<Family> MakeFlashAttention();
std::unique_ptr<Family> MakeFlashDecodeAttention();
std::unique_ptr<Family> MakeFlashTmaAttention();
}  // namespace gpu

std::vector<FamilyRule> AttentionFamilies() {
  using Shared = std::shared_ptr<const Family>;
  using P = const Problem&;
  using D = const DeviceInfo&;
  const Shared decoding = cpu::MakeDecodingAttention();
  std::vector<FamilyRule> rules = {
      // So few queries would leave most of a vector's lanes empty.
      {decoding, [](P p, D) { return AttentionOf(p).queries < 8; }},
      {cpu::MakeBlockedAttention()},
      {decoding},
  };
#ifdef HONE_OPENCL
  const Shared flash_tma = gpu::MakeFlashTmaAttention();
  const FamilyRule on_gpu[] = {
      {gpu::MakeFlashDecodeAttention()},
      // Hopper's tensor cores take 64 queries at a time.
      {flash_tma, [](P p, D) { return AttentionOf(p).queries > 32; }},
      {gpu::MakeFlashAttention()},
      {flash_tma},
      // Any device.
      {gpu::MakeOnlineAttention()},
  };
  rules.insert(rules.end(), std::begin(on_gpu), std::end(on_gpu));
#endif
  return rules;
}

}  // namespace hone
