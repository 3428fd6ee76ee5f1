#include "server/engine/memory/device_memory.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "kernels/core/shape.h"

namespace hone {
namespace {

// Whole pages are charged, so that the quota also bounds the number of tiny tensors.
constexpr int64_t kChargeStep = 4096;

// Nearly every call needs less, and so runs however full the quota is.
constexpr int64_t kFreeScratchBytes = 64 << 20;

// Configs for a short and for a long A often pack B differently.
constexpr int64_t kLayoutsOfOneSource = 4;

// A fresh buffer costs page faults or a driver call, which can take longer than the kernel.
constexpr int64_t kMostSpares = 64;
int64_t MostSpareBytes(const DeviceInfo& device) {
  if (device.exclusive) return -1;  // any buffer would keep workers out
  return std::min(device.memory_bytes / 64, int64_t{1} << 30);
}

}  // namespace

DeviceMemory::~DeviceMemory() {
  packed_.clear();
  scratch_ = nullptr;
}

void DeviceMemory::Refund::operator()(DeviceMemory* memory) const {
  const std::lock_guard lock(memory->mutex_);
  memory->used_ -= bytes;
}

MemoryUsage DeviceMemory::usage() const {
  const std::lock_guard lock(mutex_);
  return {used_, limit_};
}

DeviceMemory::Charge DeviceMemory::TryTake(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (std::max<int64_t>(bytes, 1) > (limit_ - used_) / kChargeStep * kChargeStep) return nullptr;
  const int64_t charged = RoundUp(std::max<int64_t>(bytes, 1), kChargeStep);
  used_ += charged;
  return Charge(this, Refund{charged});
}

bool DeviceMemory::FitsWithoutPacked(int64_t bytes) const {
  const std::lock_guard lock(mutex_);
  int64_t room = limit_ - used_;
  for (const auto& [source, copy] : packed_) room += RoundUp(copy.buffer->size(), kChargeStep);
  return bytes <= room;
}

absl::StatusOr<DeviceMemory::Charge> DeviceMemory::Take(int64_t bytes) {
  do {
    if (Charge charge = TryTake(bytes)) return charge;
  } while (FreeScratch() || (FitsWithoutPacked(bytes) && EvictPacked(nullptr, 0)));
  return ResourceExhausted(device_.unprobed().id, " cannot keep ", bytes, " more bytes: it keeps ",
                           usage().bytes,
                           ", and the limit on resident memory (--max-resident-bytes) is ", limit_);
}

absl::Status DeviceMemory::ChargeScratch(int64_t bytes) {
  if ((bytes -= kFreeScratchBytes) <= 0) return absl::OkStatus();
  std::unique_lock lock(mutex_);
  if (scratch_ && scratch_.get_deleter().bytes >= bytes) return absl::OkStatus();
  lock.unlock();
  FreeScratch();
  absl::StatusOr<Charge> charge = Take(bytes);
  if (!charge.ok())
    return ResourceExhausted("the kernel's scratch memory: ", charge.status().message());
  lock.lock();
  scratch_.swap(*charge);
  lock.unlock();
  return absl::OkStatus();
}

bool DeviceMemory::FreeScratch() {
  std::unique_lock lock(mutex_);
  const Charge ended = std::move(scratch_);
  lock.unlock();
  if (ended) device_.FreeScratch();
  return ended != nullptr;
}

std::unique_ptr<Buffer> DeviceMemory::TakeSpare(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(spares_, bytes, &Buffer::size);
  if (found == spares_.end()) return nullptr;
  std::unique_ptr<Buffer> spare = std::move(*found);
  spares_.erase(found);
  spare_bytes_ -= bytes;
  return spare;
}

void DeviceMemory::Recycle(std::unique_ptr<Buffer> buffer) {
  const int64_t most_bytes = MostSpareBytes(device_.unprobed());
  if (buffer->size() > most_bytes || buffer->lost()) return;
  std::list<std::unique_ptr<Buffer>> freed_after_unlocking;
  const std::lock_guard lock(mutex_);
  spare_bytes_ += spares_.emplace_front(std::move(buffer))->size();
  while (spare_bytes_ > most_bytes || std::ssize(spares_) > kMostSpares) {
    spare_bytes_ -= spares_.back()->size();
    freed_after_unlocking.splice(freed_after_unlocking.end(), spares_, std::prev(spares_.end()));
  }
}

void DeviceMemory::Trim() {
  FreeScratch();
  std::list<std::unique_ptr<Buffer>> freed_after_unlocking;
  const std::lock_guard lock(mutex_);
  freed_after_unlocking.swap(spares_);
  spare_bytes_ = 0;
}

absl::StatusOr<std::shared_ptr<Buffer>> DeviceMemory::Allocate(int64_t bytes) {
  absl::StatusOr<std::unique_ptr<Buffer>> buffer = TakeSpare(bytes);
  if (*buffer == nullptr || (*buffer)->lost()) buffer = device_.Allocate(bytes);
  if (absl::IsResourceExhausted(buffer.status())) {
    Trim();
    buffer = device_.Allocate(bytes);
  }
  HONE_RETURN_IF_ERROR(buffer.status());
  return std::shared_ptr<Buffer>(buffer->release(),
                                 [this](Buffer* used) { Recycle(std::unique_ptr<Buffer>(used)); });
}

absl::StatusOr<std::shared_ptr<const Buffer>> DeviceMemory::Packed(
    const Buffer& source, const Plan::Preparation& preparation,
    absl::FunctionRef<absl::StatusOr<std::unique_ptr<Buffer>>()> pack) {
  {
    const std::lock_guard lock(mutex_);
    for (auto [at, end] = packed_.equal_range(&source); at != end; ++at) {
      if (at->second.layout != preparation.layout) continue;
      at->second.last_use = ++uses_;
      return at->second.buffer;
    }
  }
  EvictPacked(&source, kLayoutsOfOneSource - 1);
  Charge charge = TryTake(preparation.bytes);
  if (!charge) return nullptr;
  absl::StatusOr<std::unique_ptr<Buffer>> made = pack();
  if (absl::IsResourceExhausted(made.status())) return nullptr;
  HONE_RETURN_IF_ERROR(made.status());

  const auto owner = std::make_shared<std::pair<Charge, std::unique_ptr<Buffer>>>(std::move(charge),
                                                                                  *std::move(made));
  const std::shared_ptr<const Buffer> buffer(owner, owner->second.get());
  const std::lock_guard lock(mutex_);
  packed_.emplace(&source, PackedCopy{preparation.layout, buffer, ++uses_});
  return buffer;
}

bool DeviceMemory::EvictPacked(const Buffer* source, int64_t keep) {
  PackedCopies::node_type freed_after_unlocking;
  const std::lock_guard lock(mutex_);
  const auto [begin, end] =
      source ? packed_.equal_range(source) : std::pair(packed_.begin(), packed_.end());
  if (std::distance(begin, end) <= keep) return false;
  freed_after_unlocking = packed_.extract(std::ranges::min_element(
      begin, end, {}, [](const auto& item) { return item.second.last_use; }));
  return true;
}

void DeviceMemory::ForgetPacked(const Buffer& source) {
  while (EvictPacked(&source, 0)) {
  }
}

}  // namespace hone
