// What a caller asks of the engine for one problem, and what it is told.

#ifndef HONE_SERVER_ENGINE_REQUEST_H_
#define HONE_SERVER_ENGINE_REQUEST_H_

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "kernels/core/plan.h"
#include "tuner/lease.h"

namespace hone {

// What Execute does about a problem that is not tuned.
enum class TuneMode { kNever, kBackground, kNow };

struct Request {
  // An id, "gpu" or "auto". Empty is "auto": the fastest device if the problem is tuned on all of
  // them, else a GPU, else "cpu".
  std::string device;
  std::string config;  // forced, unless empty
  TuneMode tune = TuneMode::kBackground;
  Cancelled cancelled;
};

// Where a config came from, in order of precedence.
enum class Origin { kForced, kPinned, kTuned, kStale, kNearest, kDefault };
inline constexpr std::array kOriginNames = {"forced", "pinned",  "tuned",
                                            "stale",  "nearest", "default"};

struct Choice {
  std::string device;  // its id
  std::string config;
  Origin origin = Origin::kDefault;
  std::string entry_id;  // of the cache entry that gave the config, if one did
};

struct Served {
  Choice choice;
  double kernel_us = 0;
  bool tuning_queued = false;  // it was a miss, and will be tuned in the background
};

// A plan for the caller to enqueue. It must not outlive its engine.
struct Bound {
  Choice choice;
  std::shared_ptr<const Plan> plan;
};

struct ConfigList {
  std::string device;
  std::vector<std::string> configs;
  int64_t total = 0;  // valid configs, listed or not
  bool is_estimate = false;
};

struct ConfigQuery {
  std::vector<std::string> families;  // empty for all
  int64_t sample = 0;                 // from each family; 0 lists them in order
  uint64_t seed = 0;
  int64_t limit = 20'000;  // the most that are listed
};

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_REQUEST_H_
