// Counts misses in memory, and saves them in batches, so that no request waits for the disk.

#ifndef HONE_SERVER_ENGINE_CACHE_MISS_LOG_H_
#define HONE_SERVER_ENGINE_CACHE_MISS_LOG_H_

#include <condition_variable>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "db/misses.h"
#include "server/engine/context.h"
#include "server/engine/jobs/scheduler.h"

namespace hone {

// Safe from any thread. A read-only engine's log keeps nothing.
class MissLog {
 public:
  MissLog(EngineContext& context, Scheduler& scheduler);
  ~MissLog();

  // Returns whether the problem will be tuned in the background, as `tune` asks.
  bool Add(const Problem& problem, const ManagedDevice& managed, bool tune);

  // Returns once every earlier miss is in the cache, and its job is queued.
  void Flush();

  // The same, but gives up after a second, as when a large import holds the cache.
  void FlushUnlessBusy();

 private:
  struct Pending {
    db::Miss miss;
    int64_t tuning_requests = 0;
  };
  using Batch = std::map<std::pair<std::string, std::string>, Pending>;  // by device id and key

  void SaveInBatches(std::stop_token stop);
  absl::Status Save(const Batch& batch);

  EngineContext& context_;
  Scheduler& scheduler_;
  std::mutex flush_mutex_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  Batch pending_;
  int64_t added_ = 0;  // misses ever, as are the next two
  int64_t awaited_ = 0;
  int64_t saved_ = 0;
  std::jthread saver_;
};

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_CACHE_MISS_LOG_H_
