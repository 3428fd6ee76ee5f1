#include <map>

#include "base/status.h"
#include "base/utf8.h"
#include "db/database.h"
#include "db/entry_tables.h"
#include "db/exchange.h"
#include "db/export_reader.h"
#include "db/schema.h"

namespace hone::db {
namespace {

bool Same(const Verdict& a, const Verdict& b) { return a == b; }

bool Same(Trial a, const Trial& b) {
  a.imported = b.imported;
  return a == b;
}

// Returns how many were new. If one id could stand for two things, the order of files would matter.
template <typename Record, typename Add>
absl::StatusOr<int64_t> Unite(const std::vector<Record>& held, const std::vector<Record>& offered,
                              Add add) {
  std::map<absl::string_view, const Record*> known;
  for (const Record& record : held) known[record.id] = &record;
  for (const Record& record : offered) {
    if (const auto [place, is_new] = known.emplace(record.id, &record); is_new) {
      HONE_RETURN_IF_ERROR(add(record));
    } else if (!Same(*place->second, record)) {
      return InvalidArgument("the id ", record.id, " is known already, with other contents");
    }
  }
  return known.size() - held.size();
}

absl::Status MergePin(Connection& c, int64_t row, const std::optional<Pin>& held, const Pin& pin) {
  if (held && held->config != pin.config) {
    return InvalidArgument("its pin ", pin.config, " conflicts with the pin ", held->config,
                           "; unpin one of them and try again");
  }
  return held && held->at <= pin.at ? absl::OkStatus() : WritePin(c, row, pin);
}

absl::Status Merge(Connection& c, const ExportedEntry& entry, ImportCounts& counts) {
  const Subject& subject = entry.subject;
  HONE_ASSIGN_OR_RETURN(const std::optional<int64_t> known, FindRow(c, subject.key));
  HONE_ASSIGN_OR_RETURN(const int64_t row, FindOrAddRow(c, subject));
  // Machines may have met one key as different problems. Any fixed choice is order-independent.
  HONE_RETURN_IF_ERROR(
      c.Run("UPDATE entries SET problem = min(problem, ?), device_name = min(device_name, ?), "
            "name = max(name, ?) WHERE row = ?",
            {subject.problem, subject.device_name, subject.name, row}));

  HONE_ASSIGN_OR_RETURN(const std::vector<Trial> trials, ReadTrials(c, row));
  HONE_ASSIGN_OR_RETURN(const int64_t new_trials, Unite(trials, entry.trials, [&](const Trial& t) {
                          return AddTrial(c, row, t);
                        }));
  HONE_ASSIGN_OR_RETURN(const std::vector<Verdict> verdicts, ReadVerdicts(c, row));
  HONE_ASSIGN_OR_RETURN(
      const int64_t new_verdicts,
      Unite(verdicts, entry.verdicts, [&](const Verdict& v) { return AddVerdict(c, row, v); }));
  if (entry.pin) {
    HONE_ASSIGN_OR_RETURN(const Entry held, ReadEntry(c, row));
    HONE_RETURN_IF_ERROR(MergePin(c, row, held.pin, *entry.pin));
    counts.new_pins += !held.pin;
  }
  ++counts.entries;
  counts.new_entries += !known;
  counts.new_trials += new_trials;
  counts.new_verdicts += new_verdicts;
  return Publish(c, row, subject.key);
}

absl::Status Within(absl::string_view place, const absl::Status& status) {
  if (!absl::IsInvalidArgument(status)) return status;
  return InvalidArgument(ValidUtf8(absl::StrCat(place, ": ", status.message())));
}

absl::StatusOr<ImportCounts> MergeAll(Connection& c, absl::Span<const ImportFile> files,
                                      absl::Span<const Exported> contents) {
  ImportCounts counts;
  for (size_t i = 0; i < files.size(); ++i) {
    for (const ExportedEntry& entry : contents[i].entries) {
      if (const absl::Status merged = Merge(c, entry, counts); !merged.ok()) {
        return Within(absl::StrCat(files[i].name, ": ", entry.subject.problem, " on ",
                                   entry.subject.device_name),
                      merged);
      }
    }
    for (const Peak& peak : contents[i].peaks) HONE_RETURN_IF_ERROR(RaisePeak(c, peak));
  }
  return counts;
}

absl::Status CopyEntry(Connection& from, const Key& key, Connection& to) {
  HONE_ASSIGN_OR_RETURN(const std::optional<int64_t> row, FindRow(from, key));
  if (!row) return absl::OkStatus();
  HONE_ASSIGN_OR_RETURN(const Entry entry, ReadEntry(from, *row));
  ExportedEntry whole = {entry.subject, entry.pin};
  HONE_ASSIGN_OR_RETURN(whole.verdicts, ReadVerdicts(from, *row));
  HONE_ASSIGN_OR_RETURN(whole.trials, ReadTrials(from, *row));
  ImportCounts unused;
  return Merge(to, whole, unused);
}

// Merges into a copy of the entries concerned, so the store may be read-only and nobody waits.
absl::StatusOr<ImportCounts> Rehearse(const Store& store, absl::Span<const ImportFile> files,
                                      absl::Span<const Exported> contents) {
  HONE_ASSIGN_OR_RETURN(const auto copy,
                        Connection::Open(":memory:", Connection::Mode::kReadWrite));
  HONE_RETURN_IF_ERROR(Migrate(*copy, AllMigrations()));
  HONE_RETURN_IF_ERROR(copy->Script("BEGIN"));
  HONE_RETURN_IF_ERROR(store.database().Read([&](Connection& c) -> absl::Status {
    for (const Exported& file : contents) {
      for (const ExportedEntry& entry : file.entries) {
        HONE_RETURN_IF_ERROR(CopyEntry(c, entry.subject.key, *copy));
      }
    }
    return absl::OkStatus();
  }));
  return MergeAll(*copy, files, contents);
}

}  // namespace

absl::StatusOr<ImportCounts> Import(Store& store, absl::Span<const ImportFile> files,
                                    const ImportChecks& checks, bool dry_run) {
  // Read first, so that other writers wait only for the merge.
  std::vector<Exported> contents;
  for (const ImportFile& file : files) {
    absl::StatusOr<Exported> read = ReadExport(file.text, checks);
    if (!read.ok()) return Within(file.name, read.status());
    contents.push_back(*std::move(read));
  }
  if (dry_run) return Rehearse(store, files, contents);
  return store.database().Write([&](Connection& c) { return MergeAll(c, files, contents); });
}

}  // namespace hone::db
