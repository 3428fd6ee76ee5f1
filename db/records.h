// What the cache holds. Problems, configs and devices are opaque text here.
//
// Trials and verdicts never change and have unique ids, and the winner is derived from them and
// from the pin. So merging two caches is a set union.

#ifndef HONE_DB_RECORDS_H_
#define HONE_DB_RECORDS_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace hone::db {

// A canonical problem on a hardware model.
struct Key {
  // 16 hexadecimal digits, the same in every cache.
  std::string Id() const;
  bool operator==(const Key&) const = default;

  std::string model;
  std::string kind;            // words; the first is the operator and the second the dtype
  std::vector<int64_t> sizes;  // comparable within one kind
};

// A key with what a person needs in order to read it.
struct Subject {
  Key key;
  std::string device_name;
  std::string problem;  // one whole problem that has this key
  std::string name;     // of its row in a sweep file, if it had one
};

// The software that a measurement holds for.
struct Stamp {
  bool operator==(const Stamp&) const = default;

  std::string driver;
  std::string digest;  // of the config's family
};

// Whether `stamp` is the one that `config` would get today.
using IsCurrent = std::function<bool(absl::string_view config, const Stamp& stamp)>;

enum class Outcome { kOk, kBuildFailed, kLaunchFailed, kCrashed, kTimedOut, kWrong };

enum class Purpose {
  kSearch,    // a candidate's first measurement
  kRetiming,  // a finalist, timed again interleaved with the others
  kCheck,     // verified before serving; its time means nothing
};

// "ok", "build_failed", …, and "search", "retiming", "check".
absl::string_view NameOf(Outcome outcome);
absl::string_view NameOf(Purpose purpose);
std::optional<Outcome> OutcomeNamed(absl::string_view name);
std::optional<Purpose> PurposeNamed(absl::string_view name);

// One run of one config. kOk means that its result was verified.
struct Trial {
  bool operator==(const Trial&) const = default;

  // Whether it is a failure that its machine may have caused, and too old or too far away to count.
  bool Lapsed() const;

  std::string id;  // set by the store
  absl::Time at;   // set by the store
  std::string config;
  Stamp stamp;
  Purpose purpose = Purpose::kSearch;
  Outcome outcome = Outcome::kOk;
  std::string reason;     // why it failed
  double kernel_us = 0;   // 0 if it failed
  double seconds = 0;     // what the trial cost, building and verifying included
  bool imported = false;  // it ran for another cache, so it proves nothing here
  bool noisy = false;     // other work disturbed its timing
  double speedup = 0;     // of a check that raced it against the default; above 1 only if it won
};

// The end of one tuning: the config that won the final round, or the incumbent if nothing beat it
// by more than the noise. A lucky trial alone never makes a winner.
struct Verdict {
  bool operator==(const Verdict&) const = default;

  std::string id;                     // set by the store
  absl::Time at;                      // set by the store
  std::vector<std::string> replaces;  // set by the store: the verdicts that it overrules
  std::string config;
  Stamp stamp;
  double kernel_us = 0;
  std::string default_config;
  double default_us = 0;  // from the same round; 0 if the default failed
  std::string budget;     // how hard the search looked, in the tuner's words
  bool noisy = false;     // other work disturbed the timings
};

struct Pin {
  std::string config;
  absl::Time at;
};

struct Entry {
  // The fastest current verdict, with noisy ones last; else the latest stale one; else null. It
  // ignores the pin.
  const Verdict* Winner(const IsCurrent& is_current) const;

  std::string id;
  Subject subject;
  std::vector<Verdict> verdicts;  // those that no other replaces; none until a tuning ends
  std::optional<Pin> pin;
};

// The most that a hardware model was seen to do in one dtype.
struct Peak {
  std::string model;
  std::string dtype;
  double bytes_per_second = 0;
  double flops = 0;
};

}  // namespace hone::db

#endif  // HONE_DB_RECORDS_H_
