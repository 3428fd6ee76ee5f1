// A folder of built programs that any number of processes may share. It is only a cache: a file
// that cannot be read or written, or is damaged, costs a build.

#ifndef HONE_KERNELS_BACKENDS_GPU_RUNTIME_BINARY_FOLDER_H_
#define HONE_KERNELS_BACKENDS_GPU_RUNTIME_BINARY_FOLDER_H_

#include <filesystem>
#include <optional>
#include <string>

namespace hone::gpu {

// `key` is all that determines the binary. An empty `folder` holds nothing.
std::optional<std::string> LoadBinary(const std::filesystem::path& folder, const std::string& key);

// The folder keeps at most 4,096 files, and drops those least recently used.
void SaveBinary(const std::filesystem::path& folder, const std::string& key,
                const std::string& binary);

}  // namespace hone::gpu

#endif  // HONE_KERNELS_BACKENDS_GPU_RUNTIME_BINARY_FOLDER_H_
