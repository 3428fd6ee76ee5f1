// The cache of trials, verdicts and pins.

#ifndef HONE_DB_STORE_H_
#define HONE_DB_STORE_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "db/records.h"

namespace hone::db {

class Database;

enum class Access { kReadWrite, kReadOnly };

// How long a change waits for other writers: enough to outlast a large import.
inline constexpr absl::Duration kPatience = absl::Minutes(5);

// An empty field matches everything.
struct Filter {
  std::string id;
  std::vector<std::string> models;
  std::string op;
  std::string dtype;
  bool unfinished = false;  // also entries with neither a verdict nor a pin
};

struct Page {
  std::vector<Entry> entries;
  std::string next;  // continues the listing; empty after the last page
};

// Euclidean over the logarithms of the sizes, each times its weight, which is 1 if none is given.
double Distance(absl::Span<const int64_t> a, absl::Span<const int64_t> b,
                absl::Span<const double> weights);

// Safe from any thread, and any number of processes on one host may share the file. Each change is
// atomic, and durable when it returns. Reading never waits for a writer. A change fails with
// FAILED_PRECONDITION on a read-only store, and with RESOURCE_EXHAUSTED on a full disk.
class Store {
 public:
  // Creates the file and its folder, or migrates an older file. FAILED_PRECONDITION for one that
  // is corrupt, foreign or newer, which is left untouched.
  static absl::StatusOr<std::unique_ptr<Store>> Open(const std::filesystem::path& file,
                                                     Access access = Access::kReadWrite);
  ~Store();

  absl::Status Record(const Subject& subject, const Trial& trial,
                      absl::Duration patience = kPatience);

  // Leaves the verdicts and the pin.
  absl::Status ForgetTrials(const Key& key);

  // Does nothing if there is no such entry.
  absl::Status SetName(const Key& key, absl::string_view name);

  // Ends a tuning. The verdict replaces every one that is current.
  absl::Status Conclude(const Subject& subject, const Verdict& verdict,
                        const IsCurrent& is_current);

  // Pins `config`, or with nothing removes the pin.
  absl::Status SetPin(const Subject& subject, const std::optional<std::string>& config);

  // Keeps the larger of each figure.
  absl::Status RecordPeak(const Peak& peak);
  absl::StatusOr<std::vector<Peak>> Peaks() const;

  absl::StatusOr<std::optional<Entry>> Find(const Key& key) const;

  // By an id, or by the start of one. NOT_FOUND, or INVALID_ARGUMENT if several match.
  absl::StatusOr<Entry> Get(absl::string_view id) const;

  // Under every stamp, oldest first.
  absl::StatusOr<std::vector<Trial>> Trials(const Key& key) const;

  // The latest trial of `config` under `stamp` that was not imported.
  absl::StatusOr<std::optional<Trial>> LocalTrial(const Key& key, absl::string_view config,
                                                  const Stamp& stamp) const;

  // Up to `count` entries of the key's model and kind that have a verdict or a pin, nearest first,
  // the key's own included. Takes logarithmic time if keys have up to four sizes.
  absl::StatusOr<std::vector<Entry>> Nearest(const Key& key, int count,
                                             absl::Span<const double> weights = {}) const;

  // Every hardware model that has entries, sorted.
  absl::StatusOr<std::vector<std::string>> Models() const;

  // The models and kinds that have entries, as keys with no sizes.
  absl::StatusOr<std::vector<Key>> Kinds(const Filter& filter) const;

  // In order of model, kind and sizes. `after` is empty or an earlier page's `next`.
  absl::StatusOr<Page> List(const Filter& filter, int count, absl::string_view after = "") const;

  // Removes these entries whole, and returns how many there were.
  absl::StatusOr<int64_t> Delete(absl::Span<const std::string> ids);

  // Grows whenever any process changes a verdict or a pin, or records a failure or a race. Takes a
  // few microseconds.
  absl::StatusOr<int64_t> Generation() const;

  // For the other tables of the same file: job_queue.h, misses.h and exchange.h.
  Database& database() const { return *database_; }

 private:
  explicit Store(std::unique_ptr<Database> database);

  std::unique_ptr<Database> database_;
};

}  // namespace hone::db

#endif  // HONE_DB_STORE_H_
