#include "server/engine/memory/memory.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/escaping.h"
#include "base/status.h"
#include "server/engine/context.h"

namespace hone {
namespace {

absl::StatusOr<std::string> UnguessableName() {
  char bits[16];
  if (getentropy(bits, sizeof bits) != 0) return absl::ErrnoToStatus(errno, "getentropy");
  return absl::BytesToHexString({bits, sizeof bits});
}

absl::Status UnknownName(absl::string_view kind, absl::string_view name) {
  return NotFound("unknown ", kind, " '", absl::CHexEscape(name.substr(0, 64)), "'; ",
                  kind == "session" ? "it has ended" : "it was released or its session has ended",
                  ", or it is not from this daemon");
}

// Each keeps a file open, and connections need those too.
int64_t MostRegions() {
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  return std::min<rlim_t>(files.rlim_cur / 4, 4096);
}

}  // namespace

Memory::Memory(const EngineContext& context) : context_(context) {
  const int64_t limit = context.options.limits.resident_bytes;
  for (const auto& managed : context.devices.all()) {
    devices_.try_emplace(managed->unprobed().id, *managed->device,
                         limit > 0 ? limit : managed->unprobed().memory_bytes / 5 * 4);
  }
}

absl::StatusOr<std::shared_ptr<ResidentTensor>> Memory::NewTensor(absl::string_view device,
                                                                  DType dtype, Shape shape) {
  HONE_ASSIGN_OR_RETURN(const ManagedDevice* managed, context_.devices.Find(device));
  HONE_RETURN_IF_ERROR(CheckShape("the tensor", shape));
  HONE_RETURN_IF_ERROR(context_.CheckTensor("the tensor", {dtype, shape}, *managed));
  const std::string& id = managed->info().id;
  return ResidentTensor::Create(Of(id), id, dtype, std::move(shape));
}

absl::StatusOr<std::unique_ptr<Memory::Session>> Memory::OpenSession() {
  HONE_ASSIGN_OR_RETURN(std::string id, UnguessableName());
  const std::lock_guard lock(mutex_);
  if (std::ssize(sessions_) >= context_.options.limits.sessions) {
    return ResourceExhausted("the limit on open sessions (--max-sessions) is ",
                             context_.options.limits.sessions);
  }
  sessions_.try_emplace(id);
  return std::unique_ptr<Session>(new Session(*this, std::move(id)));
}

Memory::Session::~Session() {
  std::unique_lock lock(memory_.mutex_);
  const auto ended = memory_.sessions_.extract(id_);
  lock.unlock();
  for (const std::string& name : ended.mapped()) memory_.Release(name).IgnoreError();
  for (auto& [id, device] : memory_.devices_) device.Trim();
}

absl::Status Memory::CheckSession(const std::string& session) const {
  if (session.empty()) return InvalidArgument("no session is given; call OpenSession");
  const std::lock_guard lock(mutex_);
  return sessions_.contains(session) ? absl::OkStatus() : UnknownName("session", session);
}

absl::StatusOr<std::string> Memory::Keep(const std::string& session, Thing thing) {
  HONE_ASSIGN_OR_RETURN(std::string name, UnguessableName());
  const std::lock_guard lock(mutex_);
  const auto owner = sessions_.find(session);
  if (owner == sessions_.end()) return UnknownName("session", session);
  if (std::holds_alternative<std::shared_ptr<const Region>>(thing)) {
    if (regions_ >= MostRegions()) {
      return ResourceExhausted("the limit on regions is ", MostRegions(),
                               "; one region can hold many tensors");
    }
    ++regions_;
  }
  owner->second.insert(name);
  named_.emplace(name, Named{session, std::move(thing)});
  return name;
}

absl::StatusOr<std::string> Memory::CreateRegion(const std::string& session, int64_t bytes) {
  HONE_RETURN_IF_ERROR(CheckSession(session));
  HONE_ASSIGN_OR_RETURN(auto region, Region::Create(Of(context_.devices.cpu().info().id), bytes));
  return Keep(session, std::move(region));
}

template <typename T>
absl::StatusOr<std::shared_ptr<const T>> Memory::Find(absl::string_view kind,
                                                      const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = named_.find(name);
  if (found == named_.end()) return UnknownName(kind, name);
  if (const auto* thing = std::get_if<std::shared_ptr<const T>>(&found->second.thing)) {
    return *thing;
  }
  return InvalidArgument("'", name, "' is no ", kind,
                         ": a tensor's handle and a region's id are mixed up");
}

absl::StatusOr<std::shared_ptr<const ResidentTensor>> Memory::FindTensor(
    const std::string& handle) const {
  return Find<ResidentTensor>("handle", handle);
}

absl::StatusOr<std::shared_ptr<const Region>> Memory::FindRegion(const std::string& id) const {
  return Find<Region>("region", id);
}

absl::Status Memory::Release(const std::string& name) {
  decltype(named_)::node_type freed_after_unlocking;
  const std::lock_guard lock(mutex_);
  freed_after_unlocking = named_.extract(name);
  if (!freed_after_unlocking) return UnknownName("handle", name);
  const Named& named = freed_after_unlocking.mapped();
  regions_ -= std::holds_alternative<std::shared_ptr<const Region>>(named.thing);
  if (const auto owner = sessions_.find(named.session); owner != sessions_.end()) {
    owner->second.erase(name);
  }
  return absl::OkStatus();
}

}  // namespace hone
