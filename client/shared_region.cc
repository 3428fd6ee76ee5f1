#include "client/shared_region.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/packet.h"
#include "base/status.h"
#include "proto/limits.h"

namespace hone::client {
namespace {

absl::StatusOr<Descriptor> FetchRegionFile(const std::string& path, const std::string& id) {
  sockaddr_un name = {.sun_family = AF_UNIX};
  path.copy(name.sun_path, sizeof name.sun_path - 1);
  const Descriptor daemon(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  const timeval patience = {.tv_sec = 30};
  setsockopt(daemon.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);

  char found = 0;
  Descriptor file;
  if (connect(daemon.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0 ||
      send(daemon.get(), id.data(), id.size(), MSG_NOSIGNAL) < 0 ||
      ReceivePacket(daemon.get(), &found, 1, file) < 0) {
    return Unavailable("cannot get shared memory from ", path, ": ", std::strerror(errno));
  }
  if (found == 0) return NotFound("unknown region '", id, "'");
  if (!file.valid()) return absl::ErrnoToStatus(EMFILE, "cannot receive shared memory");
  return file;
}

}  // namespace

absl::StatusOr<SharedRegion> SharedRegion::Map(const std::string& socket_path, std::string id) {
  HONE_ASSIGN_OR_RETURN(const auto file,
                        FetchRegionFile(socket_path + v1::kMemorySocketSuffix, id));
  struct stat facts = {};
  fstat(file.get(), &facts);
  const size_t size = facts.st_size;
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (data == MAP_FAILED) return absl::ErrnoToStatus(errno, "cannot map shared memory");
  madvise(data, size, MADV_HUGEPAGE);

  SharedRegion region;
  region.id_ = std::move(id);
  region.data_.reset(static_cast<std::byte*>(data), [size](void* at) { munmap(at, size); });
  region.size_ = size;
  return region;
}

v1::SharedBytes SharedRegion::At(int64_t offset) const {
  v1::SharedBytes place;
  place.set_region(id_);
  place.set_offset(offset);
  return place;
}

}  // namespace hone::client
