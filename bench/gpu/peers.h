// The peers on a GPU. All are timed as hone is: in bursts, on operands that rotate past the L2
// cache.

#ifndef HONE_BENCH_GPU_PEERS_H_
#define HONE_BENCH_GPU_PEERS_H_

#include "bench/peer.h"

namespace hone::bench {

// PyTorch's softmax, cuBLAS and a device copy. None if `python3` has no PyTorch for this GPU.
std::vector<std::unique_ptr<Peer>> MakeTorchPeers(const DeviceInfo& device);

std::unique_ptr<Peer> MakeClBlastPeer(Device& device);

// Whether it is a product of equal batches, with nothing fused, which every library has.
bool IsPlainMatmul(const Problem& problem);

}  // namespace hone::bench

#endif  // HONE_BENCH_GPU_PEERS_H_
