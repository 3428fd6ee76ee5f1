// What every part of one engine shares.

#ifndef HONE_SERVER_ENGINE_CONTEXT_H_
#define HONE_SERVER_ENGINE_CONTEXT_H_

#include <atomic>
#include <memory>

#include "db/store.h"
#include "server/engine/managed_devices.h"
#include "server/engine/options.h"

namespace hone {

// Its end stops tuning and the watching of jobs. Other calls go on, so that they can drain.
struct EngineContext {
  // OK, CANCELLED, or UNAVAILABLE once the engine is stopping.
  absl::Status Interruption(const Cancelled& cancelled) const;

  absl::Status CheckWritable() const;

  // Its shape has passed CheckShape, and `name` labels the error.
  absl::Status CheckTensor(absl::string_view name, const TensorSpec& tensor,
                           const ManagedDevice& managed) const;

  // A worker keeps copies of the operands, so a problem that can be served may not be measurable.
  enum class Use { kServe, kMeasure };
  absl::Status CheckSize(const Problem& problem, const ManagedDevice& managed, Use use) const;

  // The problem's entries on that hardware, under each of its models. A pinned one comes first,
  // then one with a winner.
  absl::StatusOr<std::vector<db::Entry>> EntriesOf(const Problem& problem,
                                                   const ManagedDevice& managed) const;

  std::unique_ptr<Tuner> NewTuner(const ManagedDevice& managed, bool background = false) const;

  const EngineOptions options;
  const std::unique_ptr<db::Store> store;
  const ManagedDevices devices;
  std::atomic<bool> stopping = false;
};

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_CONTEXT_H_
