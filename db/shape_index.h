// Finds the tuned shapes nearest to a shape, by a best-first walk of an R-tree.

#ifndef HONE_DB_SHAPE_INDEX_H_
#define HONE_DB_SHAPE_INDEX_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "db/connection.h"

namespace hone::db {

inline constexpr int kIndexedSizes = 4;

// `entry` and `kind` are rows of their tables throughout.

absl::Status IndexShape(Connection& connection, int64_t entry, int64_t kind,
                        absl::Span<const int64_t> sizes);
absl::Status UnindexShape(Connection& connection, int64_t entry);

// Needed once on each connection that calls NearestShapes.
void EnableNearestShapes(Connection& connection);

// As Store::Nearest, by the first kIndexedSizes.
absl::StatusOr<std::vector<int64_t>> NearestShapes(Connection& connection, int64_t kind,
                                                   absl::Span<const int64_t> sizes,
                                                   absl::Span<const double> weights, int count);

}  // namespace hone::db

#endif  // HONE_DB_SHAPE_INDEX_H_
