// Reads and checks a file that Export wrote.

#ifndef HONE_DB_EXPORT_READER_H_
#define HONE_DB_EXPORT_READER_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "db/exchange.h"
#include "db/records.h"

namespace hone::db {

struct ExportedEntry {
  Subject subject;
  std::optional<Pin> pin;
  std::vector<Verdict> verdicts;
  std::vector<Trial> trials;
};

struct Exported {
  std::vector<ExportedEntry> entries;
  std::vector<Peak> peaks;
};

// INVALID_ARGUMENT gives the place of the first fault. Fields that it does not know are ignored.
absl::StatusOr<Exported> ReadExport(absl::string_view text, const ImportChecks& checks);

}  // namespace hone::db

#endif  // HONE_DB_EXPORT_READER_H_
