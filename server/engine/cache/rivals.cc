// A race against another library is kept as a check, whose stamp names that library.

#include "base/status.h"
#include "server/engine/cache/cache.h"
#include "server/engine/context.h"
#include "tuner/cache_keys.h"

namespace hone {
namespace {

absl::StatusOr<std::pair<db::Subject, db::Stamp>> PlaceOf(const Rivalry& rivalry,
                                                          const ManagedDevices& devices) {
  HONE_ASSIGN_OR_RETURN(const ManagedDevice* managed, devices.Find(rivalry.device));
  HONE_ASSIGN_OR_RETURN(const Config config, Config::Parse(rivalry.config));
  db::Stamp stamp = StampOf(rivalry.problem, config, managed->info());
  absl::StrAppend(&stamp.driver, ", against ", rivalry.rival);
  return std::pair(SubjectOf(rivalry.problem, managed->info()), std::move(stamp));
}

}  // namespace

absl::Status Cache::RecordTimes(const Rivalry& rivalry, RivalTimes times) {
  HONE_ASSIGN_OR_RETURN(const auto place, PlaceOf(rivalry, context_.devices));
  return context_.store->Record(place.first,
                                {.config = rivalry.config,
                                 .stamp = place.second,
                                 .purpose = db::Purpose::kCheck,
                                 .kernel_us = times.own_us,
                                 .speedup = times.rival_us / times.own_us},
                                absl::Seconds(1));
}

absl::StatusOr<std::optional<RivalTimes>> Cache::FindTimes(const Rivalry& rivalry) {
  HONE_ASSIGN_OR_RETURN(const auto place, PlaceOf(rivalry, context_.devices));
  HONE_ASSIGN_OR_RETURN(const std::optional<db::Trial> trial,
                        context_.store->LocalTrial(place.first.key, rivalry.config, place.second));
  if (!trial) return std::optional<RivalTimes>();
  return std::optional(RivalTimes{trial->kernel_us, trial->kernel_us * trial->speedup});
}

}  // namespace hone
