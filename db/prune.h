// Removes entries while other threads and processes go on tuning and pinning.

#ifndef HONE_DB_PRUNE_H_
#define HONE_DB_PRUNE_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/descriptor.h"
#include "db/records.h"
#include "db/store.h"

namespace hone::db {

// Keeps Prune from an entry, in every process, until this object or its process ends. It is a lock
// in a file beside the cache; where that cannot be made, nothing can be pruned either.
class TuningMark {
 public:
  TuningMark(const Store& store, const Key& key);

 private:
  const Descriptor file_;
};

// Removes each entry that matches, is neither pinned nor marked, and that `goes` picks. `goes` is
// asked again under the write lock, so it judges the entry as it is when it is removed. It may read
// the store. Returns how many went, or would go.
absl::StatusOr<int64_t> Prune(Store& store, const Filter& filter,
                              absl::FunctionRef<absl::StatusOr<bool>(const Entry&)> goes,
                              bool dry_run);

}  // namespace hone::db

#endif  // HONE_DB_PRUNE_H_
