#include "db/shape_index.h"

#include <sqlite3.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace hone::db {
namespace {

using Point = std::array<double, kIndexedSizes>;

// The tree groups boxes by volume, so a point needs some. Kinds lie further apart than any two
// shapes do, so that they share few nodes.
constexpr double kExtent = 1.0 / 64;
constexpr double kKindSpacing = 128;

Point PointOf(absl::Span<const int64_t> sizes) {
  Point point = {};
  for (int i = 0; i < kIndexedSizes && i < sizes.size(); ++i) {
    point[i] = std::log2(std::max<int64_t>(sizes[i], 1));
  }
  return point;
}

// The parameters are the kind, the point and the weights. SQLite visits boxes in order of score,
// and a node's score is a lower bound for its contents, so rows come out nearest first.
int ScoreBox(sqlite3_rtree_query_info* box) {
  const double kind = box->aParam[0];
  box->eWithin = kind < box->aCoord[0] || kind > box->aCoord[1] ? NOT_WITHIN : PARTLY_WITHIN;
  box->rScore = 0;
  for (int i = 0; i < kIndexedSizes; ++i) {
    const double at = box->aParam[1 + i];
    const double low = box->aCoord[2 + 2 * i];
    const double high = box->aCoord[3 + 2 * i] - kExtent;
    const double gap = std::max({low - at, at - high, 0.0}) * box->aParam[1 + kIndexedSizes + i];
    box->rScore += gap * gap;
  }
  return SQLITE_OK;
}

}  // namespace

absl::Status IndexShape(Connection& connection, int64_t entry, int64_t kind,
                        absl::Span<const int64_t> sizes) {
  const Point p = PointOf(sizes);
  return connection.Run(
      "INSERT OR IGNORE INTO shapes "
      "VALUES (?1, ?2, ?2 + 1, ?3, ?3 + ?7, ?4, ?4 + ?7, ?5, ?5 + ?7, ?6, ?6 + ?7)",
      {entry, kind * kKindSpacing, p[0], p[1], p[2], p[3], kExtent});
}

absl::Status UnindexShape(Connection& connection, int64_t entry) {
  return connection.Run("DELETE FROM shapes WHERE entry = ?", {entry});
}

void EnableNearestShapes(Connection& connection) {
  sqlite3_rtree_query_callback(connection.handle(), "nearest", ScoreBox, nullptr, nullptr);
}

absl::StatusOr<std::vector<int64_t>> NearestShapes(Connection& connection, int64_t kind,
                                                   absl::Span<const int64_t> sizes,
                                                   absl::Span<const double> weights, int count) {
  const Point p = PointOf(sizes);
  Point w = {1, 1, 1, 1};
  std::copy_n(weights.begin(), std::min(weights.size(), w.size()), w.begin());
  return connection.All(
      "SELECT entry FROM shapes WHERE entry MATCH nearest(?, ?, ?, ?, ?, ?, ?, ?, ?) LIMIT ?",
      {kind * kKindSpacing, p[0], p[1], p[2], p[3], w[0], w[1], w[2], w[3], count},
      [](Row& row) { return row.Int(); });
}

}  // namespace hone::db
