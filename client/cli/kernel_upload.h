// Sends the daemon a user's kernel, since it opens no file that a request names.

#ifndef HONE_CLIENT_CLI_KERNEL_UPLOAD_H_
#define HONE_CLIENT_CLI_KERNEL_UPLOAD_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/session.h"

namespace hone::cli {

// Arguments' names, and the .npy files for them.
using NamedFiles = std::vector<std::pair<std::string, std::string>>;

// Sends what the attributes `spec`, `arg` and `expect` name, and leaves in them only what the
// daemon reads. If the call has inputs and nothing else needs sending, it returns the files of
// `arg` instead, since running a served kernel needs no more than the role `execute`.
absl::StatusOr<NamedFiles> UploadKernel(const Session& session, bool has_inputs, v1::Operator& op);

// Sends each T1 file that a cell names, from the sweep file's folder or else from this one.
absl::Status UploadKernels(const Session& session, const std::string& path, v1::Sweep& sweep);

}  // namespace hone::cli

#endif  // HONE_CLIENT_CLI_KERNEL_UPLOAD_H_
