#include "bench/gpu/peers.h"

#include "kernels/matmul/matmul.h"

namespace hone::bench {

bool IsPlainMatmul(const Problem& problem) {
  const Matmul* p = problem.form<Matmul>();
  return p && p->alpha == 1 && p->bias == Matmul::Bias::kNone &&
         p->activation.kind == Activation::kIdentity && !p->constant_b && p->k > 0 &&
         p->a_matrices == p->batch && p->b_matrices == p->batch;
}

std::vector<std::unique_ptr<Peer>> MakeGpuPeers(Device& device) {
  std::vector<std::unique_ptr<Peer>> peers = MakeTorchPeers(device.info());
#ifdef HONE_CLBLAST
  peers.push_back(MakeClBlastPeer(device));
#endif
  return peers;
}

}  // namespace hone::bench
