#include "db/prune.h"

#include <fcntl.h>

#include <string>
#include <vector>

#include "db/database.h"
#include "db/entry_tables.h"

namespace hone::db {
namespace {

// Jobs lock the low bytes of the same file.
struct flock MarkOf(const std::string& id, short type) {
  const int64_t byte = (int64_t{1} << 60) + std::stoll(id.substr(0, 15), nullptr, 16);
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

bool IsMarked(const Database& database, const Key& key) {
  const Descriptor file(open(database.lock_file().c_str(), O_RDONLY | O_CLOEXEC));
  struct flock lock = MarkOf(key.Id(), F_WRLCK);
  return file.valid() && fcntl(file.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

}  // namespace

TuningMark::TuningMark(const Store& store, const Key& key)
    : file_(open(store.database().lock_file().c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0666)) {
  struct flock lock = MarkOf(key.Id(), F_RDLCK);
  if (file_.valid()) fcntl(file_.get(), F_OFD_SETLK, &lock);
}

absl::StatusOr<int64_t> Prune(Store& store, const Filter& filter,
                              absl::FunctionRef<absl::StatusOr<bool>(const Entry&)> goes,
                              bool dry_run) {
  Database& database = store.database();
  const auto judge = [&](const Entry& entry) -> absl::StatusOr<bool> {
    if (entry.pin) return false;
    HONE_ASSIGN_OR_RETURN(const bool picked, goes(entry));
    return picked && !IsMarked(database, entry.subject.key);
  };

  // Searched for first, so that other writers wait only for the removal.
  std::vector<Key> candidates;
  HONE_RETURN_IF_ERROR(database.Read([&](Connection& c) {
    return VisitRows(c, filter, {}, [&](int64_t row) -> absl::StatusOr<bool> {
      HONE_ASSIGN_OR_RETURN(const Entry entry, ReadEntry(c, row));
      HONE_ASSIGN_OR_RETURN(const bool picked, judge(entry));
      if (picked) candidates.push_back(entry.subject.key);
      return true;
    });
  }));
  if (dry_run) return std::ssize(candidates);

  return database.Write([&](Connection& c) -> absl::StatusOr<int64_t> {
    int64_t removed = 0;
    for (const Key& key : candidates) {
      HONE_ASSIGN_OR_RETURN(const std::optional<int64_t> row, FindRow(c, key));
      if (!row) continue;
      HONE_ASSIGN_OR_RETURN(const Entry entry, ReadEntry(c, *row));
      HONE_ASSIGN_OR_RETURN(const bool picked, judge(entry));
      if (!picked) continue;
      HONE_RETURN_IF_ERROR(RemoveRow(c, *row));
      ++removed;
    }
    return removed;
  });
}

}  // namespace hone::db
