// Races borrowed configs against the defaults while the hardware is idle, so that no request waits.

#ifndef HONE_SERVER_ENGINE_SERVING_RACER_H_
#define HONE_SERVER_ENGINE_SERVING_RACER_H_

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "base/lru_cache.h"
#include "server/engine/serving/chooser.h"

namespace hone {

// Safe from any thread.
class Racer {
 public:
  Racer(const EngineContext& context, ConfigChecker& checker);

  // Tells of a request whose decision has a challenger. A problem that comes only once, or an
  // engine that ends with its command, would never repay the race.
  void Add(const Problem& problem, const std::shared_ptr<const Decision>& decision);

 private:
  void Work(const std::stop_token& stop);

  const EngineContext& context_;
  ConfigChecker& checker_;
  std::mutex mutex_;
  std::condition_variable_any added_;
  LruCache<int64_t> requests_{10'000};
  std::deque<std::pair<Problem, std::shared_ptr<const Decision>>> waiting_;
  std::jthread thread_;
};

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_SERVING_RACER_H_
