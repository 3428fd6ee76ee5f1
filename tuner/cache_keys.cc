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
  const Family* family = FindFamily(problem.op(), config.family());
  return {device.driver, family ? family->Digest() : ""};
}

db::IsCurrent CurrentOn(const DeviceInfo& device) {
  return [driver = device.driver](absl::string_view config, const db::Stamp& stamp) {
    return stamp.driver == driver && IsCurrentDigest(config, stamp.digest);
  };
}

}  // namespace hone
