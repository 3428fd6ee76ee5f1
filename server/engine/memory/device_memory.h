// One device's memory: its quota, packed copies of constant operands, and buffers to use again.

#ifndef HONE_SERVER_ENGINE_MEMORY_DEVICE_MEMORY_H_
#define HONE_SERVER_ENGINE_MEMORY_DEVICE_MEMORY_H_

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "kernels/core/device.h"
#include "kernels/core/plan.h"

namespace hone {

struct MemoryUsage {
  int64_t bytes = 0;
  int64_t limit_bytes = 0;
};

// Safe from any thread. Whatever it hands out must not outlive it.
class DeviceMemory {
 public:
  struct Refund {
    void operator()(DeviceMemory* memory) const;
    int64_t bytes;
  };
  using Charge = std::unique_ptr<DeviceMemory, Refund>;

  DeviceMemory(Device& device, int64_t limit_bytes) : device_(device), limit_(limit_bytes) {}
  ~DeviceMemory();

  MemoryUsage usage() const;

  // Counts `bytes` against the quota while the result lives. Packed copies make way. Past the
  // quota it is RESOURCE_EXHAUSTED.
  absl::StatusOr<Charge> Take(int64_t bytes);

  // Counts the device's scratch against the quota, as far as a call's `bytes` of it pass an
  // allowance. The charge lasts until Trim frees the scratch, or it has to make way.
  absl::Status ChargeScratch(int64_t bytes);

  // Holds anything, such as another client's old data. It is not counted against the quota.
  absl::StatusOr<std::shared_ptr<Buffer>> Allocate(int64_t bytes);

  // The copy of `source` in that layout, which `pack` makes if it is absent. Null if there is no
  // room for it. Callers with the same source must take turns.
  absl::StatusOr<std::shared_ptr<const Buffer>> Packed(
      const Buffer& source, const Plan::Preparation& preparation,
      absl::FunctionRef<absl::StatusOr<std::unique_ptr<Buffer>>()> pack);
  void ForgetPacked(const Buffer& source);

  // Gives the buffers that wait for another use, and any scratch that is charged, back to the
  // device.
  void Trim();

 private:
  struct PackedCopy {
    std::string layout;
    std::shared_ptr<const Buffer> buffer;
    int64_t last_use = 0;
  };
  using PackedCopies = std::multimap<const Buffer*, PackedCopy>;

  // Null if it does not fit as things stand.
  Charge TryTake(int64_t bytes);
  bool FreeScratch();
  bool FitsWithoutPacked(int64_t bytes) const;
  // Drops the least recently used copy of `source`, or of anything if that is null, provided that
  // there are more than `keep`.
  bool EvictPacked(const Buffer* source, int64_t keep);
  std::unique_ptr<Buffer> TakeSpare(int64_t bytes);
  void Recycle(std::unique_ptr<Buffer> buffer);

  Device& device_;
  const int64_t limit_;

  mutable std::mutex mutex_;
  int64_t used_ = 0;
  int64_t uses_ = 0;
  PackedCopies packed_;
  Charge scratch_;
  std::list<std::unique_ptr<Buffer>> spares_;  // latest first
  int64_t spare_bytes_ = 0;
};

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_MEMORY_DEVICE_MEMORY_H_
