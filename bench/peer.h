// Something that hone is timed against.

#ifndef HONE_BENCH_PEER_H_
#define HONE_BENCH_PEER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "kernels/core/device.h"
#include "kernels/core/problem.h"

namespace hone::bench {

// A peer that holds one problem's operands, and is ready to run.
class PeerRun {
 public:
  virtual ~PeerRun() = default;

  // The mean microseconds of `calls` calls, back to back, by the peer's own clock, after an untimed
  // one. On a GPU, operands rotate past the L2 cache. No thread of the peer is busy afterwards.
  virtual absl::StatusOr<double> Time(int64_t calls) = 0;

  // The result for the loaded inputs, in the problem's dtype. Time has been called.
  virtual absl::StatusOr<Bytes> Output() = 0;
};

class Peer {
 public:
  virtual ~Peer() = default;

  // A column of the table. Peers that share a name are ways to call one library: the fastest
  // counts.
  virtual std::string name() const = 0;
  virtual std::string version() const = 0;

  // Tells apart those that share a name.
  virtual std::string way() const { return ""; }

  // True for a plain copy or read of the same bytes: it is shown, but neither verified nor a rival.
  virtual bool is_yardstick() const { return false; }

  // UNIMPLEMENTED if it does not support the problem. `inputs` are in the order of
  // Problem::inputs(), and outlive the result. A peer has one run at a time.
  virtual absl::StatusOr<std::unique_ptr<PeerRun>> Load(const Problem& problem,
                                                        absl::Span<const Bytes> inputs) = 0;
};

// Those that were built and that work here. They use no more threads than the device, and no better
// instruction set.
std::vector<std::unique_ptr<Peer>> MakeCpuPeers(const DeviceInfo& device);

// PyTorch, and what it or Python gives of other libraries. None if `python3` has no PyTorch for the
// device. On a GPU, peers are timed as hone is: in bursts, on operands that rotate past the L2
// cache.
std::vector<std::unique_ptr<Peer>> MakePythonPeers(const DeviceInfo& device);
std::unique_ptr<Peer> MakeClBlastPeer(Device& device);

}  // namespace hone::bench

#endif  // HONE_BENCH_PEER_H_
