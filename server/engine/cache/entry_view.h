// The cache's entries as this machine and this build see them.

#ifndef HONE_SERVER_ENGINE_CACHE_ENTRY_VIEW_H_
#define HONE_SERVER_ENGINE_CACHE_ENTRY_VIEW_H_

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "db/store.h"
#include "server/engine/cache/cache.h"
#include "server/engine/context.h"

namespace hone {

// For hardware that this machine lacks, the driver is unknown and only the kernels count.
// `asked` is the caller's own problem, if the entry was found by one. A user's kernel is otherwise
// taken to be as it was last tuned, unless its source is at hand.
db::IsCurrent CurrentFor(const EngineContext& context, const db::Entry& entry,
                         const std::optional<Problem>& asked = {});

absl::StatusOr<CacheEntry> Describe(const EngineContext& context, const db::Entry& entry,
                                    const std::optional<Problem>& asked = {});

// Whether an entry gives its problem a pin or a current winner that has not failed on this machine.
struct TunedState {
  bool tuned() const { return !config.empty(); }

  std::string config;
  const db::Verdict* verdict = nullptr;  // the entry's, if that config is its winner
  std::string why_not;                   // empty also if no tuning has ended
};
TunedState TunedStateOf(const EngineContext& context, ConfigChecker& checker,
                        const Problem& problem, const db::Entry& entry);

// INVALID_ARGUMENT for an unknown operator or dtype, and NOT_FOUND for a device that matches
// neither this machine's nor any in the cache.
absl::StatusOr<db::Filter> StoreFilter(const EngineContext& context, const CacheFilter& filter);

// Reads a page at a time, and stops at the first error of `visit`.
absl::Status ForEachEntry(const EngineContext& context, const db::Filter& filter,
                          absl::FunctionRef<absl::Status(const db::Entry&)> visit);

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_CACHE_ENTRY_VIEW_H_
