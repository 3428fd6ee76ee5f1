// Entries, trials and verdicts as rows, for use inside a transaction. `row` is an entry's.

#ifndef HONE_DB_ENTRY_TABLES_H_
#define HONE_DB_ENTRY_TABLES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "db/connection.h"
#include "db/records.h"
#include "db/store.h"

namespace hone::db {

std::string EncodeSizes(absl::Span<const int64_t> sizes);
std::vector<int64_t> DecodeSizes(absl::string_view text);

// The filter's id and `unfinished` are not looked at.
bool Matches(const Filter& filter, const Key& key);

absl::StatusOr<std::optional<int64_t>> FindRow(Connection& connection, const Key& key);
absl::StatusOr<std::optional<int64_t>> FindKindRow(Connection& connection, const Key& key);
absl::StatusOr<int64_t> FindOrAddRow(Connection& connection, const Subject& subject);

// The models and kinds that match, in order, as keys with no sizes.
absl::StatusOr<std::vector<Key>> ReadKinds(Connection& connection, const Filter& filter);

// Visits the entries that match and come after `after`, in order, until `visit` gives false.
absl::Status VisitRows(Connection& connection, const Filter& filter, const Key& after,
                       absl::FunctionRef<absl::StatusOr<bool>(int64_t row)> visit);

absl::StatusOr<Entry> ReadEntry(Connection& connection, int64_t row);
absl::StatusOr<std::vector<Trial>> ReadTrials(Connection& connection, int64_t row);
absl::StatusOr<std::optional<Trial>> ReadLocalTrial(Connection& connection, int64_t row,
                                                    absl::string_view config, const Stamp& stamp);
absl::StatusOr<std::vector<Verdict>> ReadVerdicts(Connection& connection, int64_t row);
absl::StatusOr<std::vector<Peak>> ReadPeaks(Connection& connection);

absl::Status AddTrial(Connection& connection, int64_t row, const Trial& trial);
absl::Status RemoveTrials(Connection& connection, int64_t row);
absl::Status AddVerdict(Connection& connection, int64_t row, const Verdict& verdict);
absl::Status WritePin(Connection& connection, int64_t row, const std::optional<Pin>& pin);
absl::Status RaisePeak(Connection& connection, const Peak& peak);

// Must follow any change to an entry's verdicts or pin.
absl::Status Publish(Connection& connection, int64_t row, const Key& key);

absl::Status RemoveRow(Connection& connection, int64_t row);

}  // namespace hone::db

#endif  // HONE_DB_ENTRY_TABLES_H_
