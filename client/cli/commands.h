// One function for each command of `hone`.

#ifndef HONE_CLIENT_CLI_COMMANDS_H_
#define HONE_CLIENT_CLI_COMMANDS_H_

#include "absl/status/status.h"

namespace hone::cli {

struct Session;

// serving_commands.cc
absl::Status Devices(const Session& session);
absl::Status Operators(const Session& session);
absl::Status Run(const Session& session);
absl::Status Bench(const Session& session);
absl::Status Explain(const Session& session);
absl::Status Configs(const Session& session);

// tuning_commands.cc
absl::Status Tune(const Session& session);
absl::Status Sweep(const Session& session);
absl::Status JobsList(const Session& session);
absl::Status JobsWatch(const Session& session);
absl::Status JobsCancel(const Session& session);

// cache_commands.cc
absl::Status CacheList(const Session& session);
absl::Status CacheShow(const Session& session);
absl::Status CachePin(const Session& session);
absl::Status CacheUnpin(const Session& session);
absl::Status CacheDelete(const Session& session);
absl::Status CachePrune(const Session& session);
absl::Status CacheMisses(const Session& session);
absl::Status CacheExport(const Session& session);
absl::Status CacheImport(const Session& session);
absl::Status Report(const Session& session);

}  // namespace hone::cli

#endif  // HONE_CLIENT_CLI_COMMANDS_H_
