// Finds a config for an untuned problem among the winners of similar ones. However similar they
// are, it may be slower than the default, so it serves only once it has won a race.

#ifndef HONE_SERVER_ENGINE_SERVING_NEIGHBOURS_H_
#define HONE_SERVER_ENGINE_SERVING_NEIGHBOURS_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/core/config.h"
#include "server/engine/context.h"
#include "server/engine/serving/config_checker.h"

namespace hone {

struct BorrowedConfig {
  Config config;  // valid for the problem, not its default, and has not failed on it
  std::string entry_id;
};

// From the nearest entry that has something to give. The problem is not empty.
absl::StatusOr<std::optional<BorrowedConfig>> BorrowConfig(const EngineContext& context,
                                                           ConfigChecker& checker,
                                                           const Problem& problem,
                                                           const ManagedDevice& managed);

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_SERVING_NEIGHBOURS_H_
