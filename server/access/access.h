// Who may connect to the daemon, and with what role.

#ifndef HONE_SERVER_ACCESS_ACCESS_H_
#define HONE_SERVER_ACCESS_ACCESS_H_

#include <array>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "proto/credential_files.h"
#include "server/handlers/caller.h"

namespace hone::server {

// Any may be empty.
struct AccessFiles {
  std::filesystem::path tls_cert;
  std::filesystem::path tls_key;
  std::filesystem::path tls_client_ca;
  std::filesystem::path tokens;
};

// A client CA decides who may connect, and tokens decide roles. With no tokens, whoever can connect
// has every role. Safe from any thread.
class Access {
 public:
  // INVALID_ARGUMENT names the file and the line at fault.
  static absl::StatusOr<Access> Load(const AccessFiles& files);

  // PEM text, or empty.
  const v1::TlsIdentity& identity() const { return identity_; }
  const std::string& client_ca() const { return client_ca_; }

  bool uses_tls() const { return !identity_.key.empty(); }
  bool uses_tokens() const { return !grants_.empty(); }
  bool fit_for_a_network() const { return uses_tls() && (uses_tokens() || !client_ca_.empty()); }

  // The role of a call with that `authorization` header, which is empty if there was none; or
  // UNAUTHENTICATED. Its time tells nothing of the tokens.
  absl::StatusOr<Role> RoleOf(absl::string_view authorization) const;

 private:
  using Digest = std::array<unsigned char, 32>;
  struct Grant {
    Digest token;
    Role role;
    int line;
  };

  static Digest DigestOf(absl::string_view token);
  absl::Status LoadTokens(const std::filesystem::path& file);

  v1::TlsIdentity identity_;
  std::string client_ca_;
  std::vector<Grant> grants_;
};

}  // namespace hone::server

#endif  // HONE_SERVER_ACCESS_ACCESS_H_
