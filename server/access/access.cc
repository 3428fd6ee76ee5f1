#include "server/access/access.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include <algorithm>
#include <new>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/status.h"

namespace hone::server {

absl::StatusOr<Access> Access::Load(const AccessFiles& files) {
  Access access;
  HONE_ASSIGN_OR_RETURN(access.identity_, v1::ReadTlsIdentity(files.tls_cert, files.tls_key));
  if (!files.tls_client_ca.empty() && !access.uses_tls()) {
    return InvalidArgument("--tls-client-ca needs --tls-cert and --tls-key");
  }
  HONE_ASSIGN_OR_RETURN(access.client_ca_, v1::ReadCertificates(files.tls_client_ca));
  if (!files.tokens.empty()) HONE_RETURN_IF_ERROR(access.LoadTokens(files.tokens));
  return access;
}

absl::Status Access::LoadTokens(const std::filesystem::path& file) {
  HONE_ASSIGN_OR_RETURN(const std::vector<v1::TokenLine> lines, v1::ReadTokenLines(file));
  for (const auto& [line, words] : lines) {
    const std::string place = absl::StrCat(file.string(), ": line ", line);
    const std::optional<Role> role = RoleNamed(absl::AsciiStrToLower(words[0]));
    if (!role || words.size() != 2) {
      return InvalidArgument(place +
                             " should be a role (query, execute or tune), a space and a token");
    }
    const Digest token = DigestOf(words[1]);
    const auto earlier = std::ranges::find(grants_, token, &Grant::token);
    if (earlier == grants_.end()) {
      grants_.push_back({token, *role, line});
    } else if (earlier->role != *role) {
      return InvalidArgument(place, " gives the token of line ", earlier->line, " another role");
    }
  }
  return absl::OkStatus();
}

// Digests have one length, so comparing them does not give a token's length away.
Access::Digest Access::DigestOf(absl::string_view token) {
  static const EVP_MD* const sha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  Digest digest;
  if (EVP_Digest(token.data(), token.size(), digest.data(), nullptr, sha256, nullptr) != 1) {
    throw std::bad_alloc();
  }
  return digest;
}

absl::StatusOr<Role> Access::RoleOf(absl::string_view authorization) const {
  if (!uses_tokens()) return Role::kTune;
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) {
    return absl::UnauthenticatedError(
        "this daemon needs a token: give --token-file, or send `authorization: Bearer TOKEN`");
  }
  const Digest given = DigestOf(absl::StripAsciiWhitespace(authorization.substr(kScheme.size())));
  const Grant* found = nullptr;
  for (const Grant& grant : grants_) {
    if (CRYPTO_memcmp(grant.token.data(), given.data(), given.size()) == 0) found = &grant;
  }
  if (!found) return absl::UnauthenticatedError("the token is not in the daemon's token file");
  return found->role;
}

}  // namespace hone::server
