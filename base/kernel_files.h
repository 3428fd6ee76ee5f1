// The files of a user's kernel. A client gathers them, and the daemon reads what it was sent.

#ifndef HONE_BASE_KERNEL_FILES_H_
#define HONE_BASE_KERNEL_FILES_H_

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace hone {

// Paths are absolute, and lexically normal.
struct KernelFiles {
  // The T1 file, and those that it names or that its source includes. A file that is missing or
  // malformed is left for the daemon's reader to explain, unless it is the T1 file itself.
  static absl::StatusOr<KernelFiles> Gather(const std::filesystem::path& spec);

  std::string spec;
  std::string source;  // empty if it was not found
  std::map<std::string, std::string> contents;
};

// Whether it is a file that is meant as a T1 file.
bool LooksLikeKernelSpec(const std::filesystem::path& file);

// Where `name`, as a file in `folder` writes it, leads.
std::filesystem::path PathFrom(const std::filesystem::path& folder, absl::string_view name);

// Takes each -I out of a compiler's options, splitting those that hold several, and returns the
// folders as they are written.
std::vector<std::string> TakeIncludeFolders(std::vector<std::string>& options);

// The source with each #include replaced by its file, if `read` finds that beside the file that
// includes it or in `folders`. It has #line directives, and no carriage return or byte-order mark.
using FileReader =
    absl::FunctionRef<std::optional<absl::string_view>(const std::filesystem::path&)>;
absl::StatusOr<std::string> ExpandIncludes(const std::filesystem::path& source,
                                           absl::Span<const std::filesystem::path> folders,
                                           FileReader read);

}  // namespace hone

#endif  // HONE_BASE_KERNEL_FILES_H_
