// The files with which a daemon and its clients prove who they are.

#ifndef HONE_PROTO_CREDENTIAL_FILES_H_
#define HONE_PROTO_CREDENTIAL_FILES_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace hone::v1 {

// Every error here is INVALID_ARGUMENT, names the file, and quotes nothing from it.

struct TokenLine {
  int number = 0;  // from 1
  std::vector<std::string> words;
};

// The lines that hold words, of which there must be one. A word that starts with # begins a
// comment. Words are printable ASCII.
absl::StatusOr<std::vector<TokenLine>> ReadTokenLines(const std::filesystem::path& file);

// PEM text.
struct TlsIdentity {
  std::string certificates;
  std::string key;
};

// Checks that the key is the first certificate's. With neither file, the identity is empty.
absl::StatusOr<TlsIdentity> ReadTlsIdentity(const std::filesystem::path& certificates,
                                            const std::filesystem::path& key);

// PEM text, which is empty if the file's name is.
absl::StatusOr<std::string> ReadCertificates(const std::filesystem::path& file);

// Such as "FILE: its certificate expired at …", unless the first of a chain, or any of several
// authorities, is valid today. Then it is empty.
enum class PemKind { kChain, kAuthorities };
std::string DateFault(const std::filesystem::path& file, const std::string& certificates,
                      PemKind kind);

}  // namespace hone::v1

#endif  // HONE_PROTO_CREDENTIAL_FILES_H_
