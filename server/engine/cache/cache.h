// The cache as its users query and change it.

#ifndef HONE_SERVER_ENGINE_CACHE_CACHE_H_
#define HONE_SERVER_ENGINE_CACHE_CACHE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "db/exchange.h"
#include "db/piece_times.h"
#include "db/records.h"
#include "kernels/core/family.h"
#include "kernels/core/problem.h"
#include "tuner/lease.h"

namespace hone {

struct EngineContext;
class Chooser;
class MissLog;
class ConfigChecker;

// An empty field matches everything.
struct CacheFilter {
  std::string device;  // an id or "gpu" on this machine, or part of any hardware model's name
  std::string op;
  std::string dtype;
};

struct CacheQuery {
  CacheFilter filter;
  std::string shape;     // as --shape gives it; it matches under any options
  int64_t batch = 1;     // as --batch gives it
  bool nearest = false;  // the page_size entries nearest to the shape, nearest first
  int page_size = 100;   // at most 1000 are given
  std::string page_token;
};

struct CacheEntry {
  std::string id;
  std::string device;  // its id, if this machine has that hardware
  std::string device_name;
  std::string device_model;
  std::string problem;
  std::string config;    // the pin, else the winner; empty until a tuning ends
  double kernel_us = 0;  // 0 for a pinned config that was never timed
  std::string default_config;
  double default_us = 0;
  std::string driver;
  bool stale = false;
  bool pinned = false;
  absl::Time tuned_at;  // or pinned, if it never was tuned
  bool noisy = false;
  std::string name;  // of its row in a sweep file
};

struct CachePage {
  std::vector<CacheEntry> entries;
  std::string next_page_token;  // empty after the last page
};

// An entry, by its problem and device, or else by its id or the start of it.
struct EntryRef {
  std::string id;
  std::optional<Problem> problem;
  std::string device;
};

struct EntryDetails {
  struct Trial {
    db::Trial trial;
    bool stale = false;
  };
  CacheEntry entry;
  std::vector<Trial> trials;  // oldest first
};

// An entry goes if it meets any of the conditions, unless it is pinned or is being tuned. With no
// condition, `stale` is meant.
struct PruneRequest {
  CacheFilter filter;
  bool stale = false;
  bool other_devices = false;  // hardware that this machine lacks
  bool unfinished = false;     // trials of a tuning that never ended, and that no job will resume
  std::optional<absl::Duration> older_than;
  bool dry_run = false;
};

struct Miss {
  std::string device;  // its id, if this machine has that hardware
  std::string device_name;
  std::string problem;
  int64_t requests = 0;
  absl::Time last_at;
};

struct MissList {
  std::vector<Miss> misses;  // most used first
  std::string sweep_file;    // the same; it has a device column unless the filter names a device
};

// A config against another library's kernel for the same problem, as a caller has timed them.
struct Rivalry {
  Problem problem;
  std::string device;
  std::string config;
  std::string rival;  // such as "PyTorch 2.11.0"
};
struct RivalTimes {
  double own_us = 0;
  double rival_us = 0;
};

struct TimedPiece {
  db::PieceTime time;
  Problem problem;
  bool is_here = false;   // it was timed on this CPU, with as many threads
  bool is_taken = false;  // its pattern has won, across all of its sizes
};

enum class ExportFormat { kHone, kT4 };

// Safe from any thread. An unknown entry is NOT_FOUND, and a change to a read-only cache is
// FAILED_PRECONDITION.
class Cache {
 public:
  Cache(EngineContext& context, ConfigChecker& checker, Chooser& chooser, MissLog& misses)
      : context_(context), checker_(checker), chooser_(chooser), misses_(misses) {}

  absl::StatusOr<CachePage> List(const CacheQuery& query);
  absl::StatusOr<EntryDetails> Show(const EntryRef& ref);

  // The source of the entry's OpenCL config. The hardware must be on this machine.
  absl::StatusOr<SourceFiles> Emit(const EntryRef& ref, const Cancelled& cancelled = {});

  // Pins `config`, or the winner if it is empty. A problem need not be tuned first.
  absl::StatusOr<CacheEntry> Pin(const EntryRef& ref, absl::string_view config,
                                 const Cancelled& cancelled = {});
  absl::StatusOr<CacheEntry> Unpin(const EntryRef& ref);

  // Removes the entry with its trials and its pin, and returns what it was.
  absl::StatusOr<CacheEntry> Delete(const EntryRef& ref);

  // Returns how many entries went, or would go.
  absl::StatusOr<int64_t> Prune(const PruneRequest& request);

  // What was asked for while untuned and, unless `all`, is still untuned.
  absl::StatusOr<MissList> Misses(const CacheFilter& filter, bool all = false);
  absl::StatusOr<int64_t> ClearMisses();

  // Times hold for this machine, and for as long as the config's trials do.
  absl::Status RecordTimes(const Rivalry& rivalry, RivalTimes times);
  absl::StatusOr<std::optional<RivalTimes>> FindTimes(const Rivalry& rivalry);

  // For the CPU. Each time needs no more of its subject than the problem, and no stamp.
  absl::Status RecordPieces(std::vector<db::PieceTime> times);
  // Those whose kernels have not changed since, the latest first.
  absl::StatusOr<std::vector<TimedPiece>> Pieces();

  // Gives the file to `write` in pieces, and stops at its first error. With an `entry_id`, that
  // entry alone. Returns how many entries there were.
  absl::StatusOr<int64_t> Export(const CacheFilter& filter, absl::string_view entry_id,
                                 ExportFormat format, const db::Sink& write,
                                 const Cancelled& cancelled = {});

  // Merges exported files, all of them or nothing. INVALID_ARGUMENT names the file and the place of
  // a fault, or a pin that conflicts.
  absl::StatusOr<db::ImportCounts> Import(absl::Span<const db::ImportFile> files, bool dry_run);

  // One self-contained HTML page.
  absl::StatusOr<std::string> Report(const CacheFilter& filter, const Cancelled& cancelled = {});

 private:
  absl::StatusOr<db::Entry> Locate(const EntryRef& ref);
  absl::StatusOr<CacheEntry> SetPin(const db::Subject& subject,
                                    const std::optional<std::string>& config);

  EngineContext& context_;
  ConfigChecker& checker_;
  Chooser& chooser_;
  MissLog& misses_;
};

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_CACHE_CACHE_H_
