// The users' kernels that this process knows: those that it serves by name, and those that callers
// have lately sent. They are in memory alone. Safe from any thread.

#ifndef HONE_KERNELS_CUSTOM_LIBRARY_H_
#define HONE_KERNELS_CUSTOM_LIBRARY_H_

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/kernel_files.h"
#include "kernels/custom/bundle.h"

namespace hone::custom {

struct Kernel;

// Reads each T1 file in or below `folder`, to serve it under the file's name without ".json".
absl::Status ServeFolder(const std::filesystem::path& folder);
std::vector<std::string> ServedNames();

// Returns the id that stands for the kernel and its `data`, which is of --arg and --expect. If
// `files` has no contents, its `spec` is a served kernel's name. The same input gives the same id.
absl::StatusOr<std::string> KeepSent(const KernelFiles& files, std::vector<Bundle::Piece> data);

// For a worker: makes the kernel in a UserCode::file the answer to every FindKernel.
absl::Status KeepOnly(Descriptor file);

// By its `id`, or with none by its `label`.
absl::StatusOr<std::shared_ptr<const Kernel>> FindKernel(const std::string& label,
                                                         const std::string& id);

// What a label has in a cache's key: conv, for conv and for /some/folder/conv.json.
std::string NameOfLabel(absl::string_view label);

}  // namespace hone::custom

#endif  // HONE_KERNELS_CUSTOM_LIBRARY_H_
