// `hone run`'s call: from .npy files, through the daemon, to .npy files.

#ifndef HONE_CLIENT_CLI_FILE_CALL_H_
#define HONE_CLIENT_CLI_FILE_CALL_H_

#include "absl/status/statusor.h"
#include "client/cli/session.h"
#include "hone/v1/serving.pb.h"

namespace hone::cli {

// With no files the inputs are seeded noise. Large tensors are streamed, so that no message limits
// them and this process holds only a piece. The reply's outputs have no storage.
absl::StatusOr<v1::ExecuteResponse> ExecuteOnFiles(const Session& session, v1::TuneMode tune);

// Where each result goes: `path` itself if there is one, and otherwise NAME.npy in that folder.
std::vector<std::pair<std::string, const v1::Tensor*>> OutputFiles(
    const std::string& path, const v1::ExecuteResponse& reply);

}  // namespace hone::cli

#endif  // HONE_CLIENT_CLI_FILE_CALL_H_
