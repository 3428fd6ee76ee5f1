// Who is making a call, and whether they still want its answer.

#ifndef HONE_SERVER_HANDLERS_CALLER_H_
#define HONE_SERVER_HANDLERS_CALLER_H_

#include <cstdint>
#include <functional>
#include <optional>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "kernels/core/problem.h"

namespace hone::server {

// Each includes those before it.
enum class Role { kQuery, kExecute, kTune };

std::optional<Role> RoleNamed(absl::string_view name);

struct Caller {
  // PERMISSION_DENIED, naming `action`, unless the caller has the role.
  absl::Status Require(Role needed, absl::string_view action) const;

  // The same for running a problem. Only those who could send a kernel may run one that was sent.
  absl::Status MayRun(const Problem& problem) const {
    const bool was_sent = problem.user() && problem.user()->was_sent;
    return was_sent ? Require(Role::kTune, "a kernel that was sent") : absl::OkStatus();
  }

  Role role = Role::kQuery;
  std::function<bool()> cancelled;
  // Claims room for a result until its reply has been written. If empty, there is always room.
  std::function<absl::Status(int64_t bytes)> reserve_reply;
};

}  // namespace hone::server

#endif  // HONE_SERVER_HANDLERS_CALLER_H_
