#include "client/files.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <random>

#include "base/status.h"

namespace hone::client {
namespace {

namespace fs = std::filesystem;

std::string Cannot(absl::string_view verb, const fs::path& path, int error) {
  return absl::StrCat("cannot ", verb, " ", path.string(), ": ", std::strerror(error));
}

bool IsPipeOrDevice(const fs::path& path) {
  std::error_code error;
  return fs::is_other(path, error);
}

// Follows links, so that replacing the file leaves a link to it intact.
fs::path Target(const fs::path& path) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? path : target;
}

using Producer = std::function<absl::Status(const Sink&)>;

absl::Status WriteFailure(const fs::path& path) { return Internal(Cannot("write", path, errno)); }

// Errors name `path`, which is what the user asked for.
absl::Status WriteInPlace(const fs::path& path, const fs::path& place, const Producer& produce) {
  std::ofstream file(place, std::ios::binary);
  const auto check = [&] { return file ? absl::OkStatus() : WriteFailure(path); };
  HONE_RETURN_IF_ERROR(check());
  HONE_RETURN_IF_ERROR(produce([&](absl::string_view part) {
    file.write(part.data(), part.size());
    return check();
  }));
  file.close();
  return check();
}

absl::Status WriteAndRename(const fs::path& path, const Producer& produce) {
  const fs::path target = Target(path);
  const fs::path draft = target.parent_path() / absl::StrCat(".hone-", std::random_device()());
  std::error_code ignored;
  absl::Status status = WriteInPlace(path, draft, produce);
  if (const fs::file_status old = fs::status(target, ignored); fs::exists(old)) {
    fs::permissions(draft, old.permissions(), ignored);
  }
  if (status.ok() && std::rename(draft.c_str(), target.c_str()) != 0) status = WriteFailure(path);
  if (!status.ok()) fs::remove(draft, ignored);
  return status;
}

}  // namespace

absl::StatusOr<std::ifstream> OpenFile(const fs::path& path) {
  std::error_code error;
  if (fs::is_directory(path, error)) return InvalidArgument(Cannot("read", path, EISDIR));
  std::ifstream file(path, std::ios::binary);
  if (!file) return InvalidArgument(Cannot("read", path, errno));
  return file;
}

std::string ReadUpTo(std::istream& stream, int64_t count) {
  std::string bytes;
  while (std::ssize(bytes) < count && stream.peek() != std::istream::traits_type::eof()) {
    const int64_t have = std::ssize(bytes);
    const int64_t step = std::min(count - have, std::max<int64_t>(have, 1 << 16));
    bytes.resize(have + step);
    stream.read(bytes.data() + have, step);
    bytes.resize(have + stream.gcount());
  }
  return bytes;
}

absl::StatusOr<std::string> ReadFile(const fs::path& path, int64_t max_bytes) {
  HONE_ASSIGN_OR_RETURN(std::ifstream file, OpenFile(path));
  std::string bytes = ReadUpTo(file, max_bytes + 1);
  if (file.bad()) return DataLoss(Cannot("read", path, errno));
  if (std::ssize(bytes) > max_bytes) {
    return InvalidArgument(path.string(), " is over the limit of ", max_bytes >> 20, " MiB");
  }
  return bytes;
}

absl::Status CheckWritable(const fs::path& path) {
  if (path.empty()) return InvalidArgument("the output file's name is empty");
  const fs::path target = IsPipeOrDevice(path) ? path : Target(path);
  std::error_code error;
  if (fs::is_directory(target, error)) return InvalidArgument(Cannot("write", path, EISDIR));
  if (fs::is_regular_file(target, error)) {
    std::ifstream old(target, std::ios::binary);
    if (ReadUpTo(old, 15) == "SQLite format 3") {
      return InvalidArgument("cannot write ", path.string(),
                             ": it is a database, such as a cache, and would be lost");
    }
  }
  const fs::path needed = fs::exists(target, error) ? target : target.parent_path() / ".";
  if (access(needed.c_str(), W_OK) != 0) return InvalidArgument(Cannot("write", path, errno));
  return absl::OkStatus();
}

absl::Status WriteFile(const fs::path& path, std::initializer_list<absl::string_view> parts) {
  return StreamToFile(path, [&](const Sink& write) {
    for (absl::string_view part : parts) HONE_RETURN_IF_ERROR(write(part));
    return absl::OkStatus();
  });
}

absl::Status StreamToFile(const fs::path& path, const Producer& produce) {
  HONE_RETURN_IF_ERROR(CheckWritable(path));
  return IsPipeOrDevice(path) ? WriteInPlace(path, path, produce) : WriteAndRename(path, produce);
}

}  // namespace hone::client
