// Picks the device and the config that serve a problem.

#ifndef HONE_SERVER_ENGINE_SERVING_CHOOSER_H_
#define HONE_SERVER_ENGINE_SERVING_CHOOSER_H_

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/lru_cache.h"
#include "kernels/core/config.h"
#include "server/engine/context.h"
#include "server/engine/request.h"
#include "server/engine/serving/config_checker.h"

namespace hone {

struct Decision {
  bool is_miss() const { return choice.origin >= Origin::kStale; }

  ManagedDevice* managed = nullptr;
  Config config;
  Choice choice;
  bool checked = true;               // or needs no check
  std::optional<Config> challenger;  // a neighbour's config that has yet to race this default
};

// Decisions are remembered until the cache changes, so that a repeated request reads no file.
// Another process's change shows within a few milliseconds. Safe from any thread.
class Chooser {
 public:
  Chooser(EngineContext& context, ConfigChecker& checker)
      : context_(context), checker_(checker), decisions_(4 * context.options.limits.plans) {}

  // With a `family`, "auto" is a device of its back end.
  absl::StatusOr<ManagedDevice*> PickDevice(const Problem& problem, absl::string_view device,
                                            absl::string_view family = "");

  // Runs nothing, so the config may not be checked yet.
  absl::StatusOr<std::shared_ptr<const Decision>> Propose(const Problem& problem,
                                                          const Request& request);

  // The first proposal that is checked or passes now.
  absl::StatusOr<std::shared_ptr<const Decision>> Decide(const Problem& problem,
                                                         const Request& request);

  // Makes this process's own change to the cache show at once.
  void Refresh();

 private:
  using Clock = std::chrono::steady_clock;

  std::string DecisionKey(const Problem& problem, const Request& request);
  absl::StatusOr<Decision> Consult(const Problem& problem, const Request& request);
  absl::StatusOr<Decision> OnDevice(const Problem& problem, ManagedDevice& managed);
  std::optional<Decision> FromOwnEntries(const Problem& problem, ManagedDevice& managed);
  absl::StatusOr<Decision> FromDefaults(const Problem& problem, ManagedDevice& managed);
  std::optional<Decision> IfUsable(const Problem& problem, ManagedDevice& managed,
                                   absl::string_view config, Origin origin, const db::Entry& entry);
  Decision DecisionFor(const Problem& problem, ManagedDevice& managed, Config config,
                       Origin origin);

  EngineContext& context_;
  ConfigChecker& checker_;
  LruCache<const Decision> decisions_;
  std::atomic<int64_t> generation_ = 0;
  std::atomic<Clock::time_point> refreshed_ = Clock::time_point();
};

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_SERVING_CHOOSER_H_
