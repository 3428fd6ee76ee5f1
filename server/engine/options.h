// How an engine is set up, and the limits that it enforces.

#ifndef HONE_SERVER_ENGINE_OPTIONS_H_
#define HONE_SERVER_ENGINE_OPTIONS_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>

#include "kernels/core/shape.h"
#include "server/engine/request.h"
#include "tuner/tuner.h"

namespace hone {

struct EngineLimits {
  int64_t tensor_bytes = int64_t{16} << 30;  // of any one operand or result
  int64_t rank = kMaxRank;                   // of any operand or result
  int64_t resident_bytes = 0;                // on each device; 0 is 80% of its memory
  int64_t sessions = 1024;                   // open at once
  int64_t plans = 1024;                      // kept compiled; the least recently used goes first
  int64_t misses = 10'000;                   // recorded; the least used goes first
  int64_t queued_jobs = 1000;                // of each kind
};

struct EngineOptions {
  std::filesystem::path cache_file;

  // Serves from the cache, and never tunes or writes to it.
  bool read_only = false;

  // False for an engine that ends with one command: it queues nothing on a miss, and runs only the
  // jobs that were submitted to it.
  bool long_lived = true;

  // Whether callers may send the source of kernels, which is to let them run any code.
  bool accepts_source = false;

  EngineLimits limits;

  // How long a worker that has checked or timed a config waits for another.
  std::chrono::milliseconds worker_linger = std::chrono::seconds(5);

  // Told of every operator that runs, on the thread that ran it. May be empty.
  std::function<void(const Served&)> on_served;

  // The worker program, the leases, which devices there are, and where built programs are kept.
  TunerOptions tuner;
};

// Puts the programs, and the cache if none is named, in $XDG_CACHE_HOME/hone or ~/.cache/hone.
// Changes nothing if the user has no home.
void UseUserFolder(EngineOptions& options);

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_OPTIONS_H_
