#include "tuner/cache_keys.h"

#include "kernels/core/catalog.h"
#include "kernels/core/problem_text.h"

namespace hone {

db::Subject SubjectOf(const Problem& problem, const DeviceInfo& device) {
  return {.key = {device.Model(), problem.key().kind, problem.key().sizes},
          .device_name = device.name,
          .problem = FormatProblem(problem)};
}

db::Stamp StampOf(const Problem& problem, const Config& config, const DeviceInfo& device) {
  const Family* family = FindFamily(problem, config.family());
  return {device.driver, family ? family->Digest() : ""};
}

db::IsCurrent CurrentOn(const DeviceInfo& device, const Problem& problem) {
  return [driver = device.driver, has_digest = CurrentAnywhere(problem)](absl::string_view config,
                                                                         const db::Stamp& stamp) {
    return stamp.driver == driver && has_digest(config, stamp);
  };
}

db::IsCurrent CurrentAnywhere(const Problem& problem) {
  return [problem](absl::string_view config, const db::Stamp& stamp) {
    const Family* family = FindFamily(problem, config.substr(0, config.find(':')));
    return family && family->Digest() == stamp.digest;
  };
}

}  // namespace hone
