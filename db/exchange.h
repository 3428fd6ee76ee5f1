// Caches as versioned JSON, for merging the work of many machines. docs/cache.md has the format.

#ifndef HONE_DB_EXCHANGE_H_
#define HONE_DB_EXCHANGE_H_

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "db/records.h"
#include "db/store.h"

namespace hone::db {

inline constexpr char kExportFormat[] = "hone-cache";
inline constexpr int kExportVersion = 1;

using Sink = std::function<absl::Status(absl::string_view piece)>;

struct ImportFile {
  std::string name;  // labels its errors
  absl::string_view text;
};

struct ImportCounts {
  int64_t entries = 0;  // in the files
  int64_t new_entries = 0;
  int64_t new_trials = 0;
  int64_t new_verdicts = 0;
  int64_t new_pins = 0;
};

// What the store cannot judge for itself.
struct ImportChecks {
  std::function<absl::Status(const Subject&)> subject;
  std::function<absl::Status(absl::string_view config)> config;
};

// Equal caches give equal bytes. Returns how many entries were written.
absl::StatusOr<int64_t> Export(const Store& store, const Filter& filter, const Sink& write);

// The trials in the T4 autotuning results format, version 1.0.0.
absl::StatusOr<int64_t> ExportT4(const Store& store, const Filter& filter, const Sink& write);

// A set union, so order and repetition do not matter. Any error leaves the store as it was.
absl::StatusOr<ImportCounts> Import(Store& store, absl::Span<const ImportFile> files,
                                    const ImportChecks& checks, bool dry_run);

}  // namespace hone::db

#endif  // HONE_DB_EXCHANGE_H_
