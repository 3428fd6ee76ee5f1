#include "server/handlers/caller.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace hone::server {
namespace {

constexpr absl::string_view kRoleNames[] = {"query", "execute", "tune"};

}  // namespace

std::optional<Role> RoleNamed(absl::string_view name) {
  const auto* found = std::ranges::find(kRoleNames, name);
  if (found == std::end(kRoleNames)) return std::nullopt;
  return static_cast<Role>(found - kRoleNames);
}

absl::Status Caller::Require(Role needed, absl::string_view action) const {
  if (role >= needed) return absl::OkStatus();
  return absl::PermissionDeniedError(
      absl::StrCat(action, " needs the role ", kRoleNames[static_cast<int>(needed)],
                   ", and this caller has the role ", kRoleNames[static_cast<int>(role)]));
}

}  // namespace hone::server
