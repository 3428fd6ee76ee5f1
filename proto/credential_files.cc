#include "proto/credential_files.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "base/status.h"

namespace hone::v1 {
namespace {

absl::Status BadFile(const std::filesystem::path& file, absl::string_view fault) {
  // gRPC would take what OpenSSL has left on this thread for an error of its own.
  ERR_clear_error();
  return InvalidArgument(file.string(), ": ", fault);
}

absl::StatusOr<std::string> ReadText(const std::filesystem::path& file) {
  constexpr size_t kMaxBytes = 4 << 20;
  std::ifstream stream(file, std::ios::binary);
  std::string text;
  for (char block[4096]; stream && text.size() <= kMaxBytes;) {
    text.append(block, stream.read(block, sizeof block).gcount());
  }
  if (text.size() > kMaxBytes) return BadFile(file, "it is over 4 MiB");
  if (!stream.eof()) return BadFile(file, std::strerror(errno));
  return std::string(absl::StripPrefix(text, "\xEF\xBB\xBF"));
}

// The first object of its type, or null.
template <typename T>
std::unique_ptr<T, void (*)(T*)> ParsePem(const std::string& text,
                                          T* (*read)(BIO*, T**, pem_password_cb*, void*),
                                          void (*release)(T*)) {
  const std::unique_ptr<BIO, int (*)(BIO*)> source(
      BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
  pem_password_cb* const never_prompt = [](char*, int, int, void*) { return -1; };
  return {read(source.get(), nullptr, never_prompt, nullptr), release};
}

}  // namespace

absl::StatusOr<std::vector<TokenLine>> ReadTokenLines(const std::filesystem::path& file) {
  HONE_ASSIGN_OR_RETURN(const std::string text, ReadText(file));
  std::vector<TokenLine> lines;
  int number = 0;
  for (const absl::string_view written : absl::StrSplit(text, '\n')) {
    TokenLine line = {++number};
    for (const absl::string_view word :
         absl::StrSplit(written, absl::ByAnyChar(" \t\r"), absl::SkipEmpty())) {
      if (word[0] == '#') break;
      if (!std::ranges::all_of(word, absl::ascii_isgraph)) {
        return BadFile(file, absl::StrCat("line ", number,
                                          " holds a character that is not printable ASCII; save "
                                          "the file as plain UTF-8 text"));
      }
      line.words.emplace_back(word);
    }
    if (!line.words.empty()) lines.push_back(std::move(line));
  }
  if (lines.empty()) return BadFile(file, "it holds no token");
  return lines;
}

absl::StatusOr<TlsIdentity> ReadTlsIdentity(const std::filesystem::path& certificates,
                                            const std::filesystem::path& key) {
  if (certificates.empty() != key.empty()) {
    return InvalidArgument("give --tls-cert and --tls-key together");
  }
  TlsIdentity identity;
  if (key.empty()) return identity;
  HONE_ASSIGN_OR_RETURN(identity.certificates, ReadCertificates(certificates));
  HONE_ASSIGN_OR_RETURN(identity.key, ReadText(key));
  const auto parsed = ParsePem(identity.key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (!parsed) return BadFile(key, "it holds no PEM private key that is free of a passphrase");
  const auto leaf = ParsePem(identity.certificates, PEM_read_bio_X509, X509_free);
  if (X509_check_private_key(leaf.get(), parsed.get()) != 1) {
    return BadFile(key, "it is not the key of the first certificate in " + certificates.string());
  }
  return identity;
}

absl::StatusOr<std::string> ReadCertificates(const std::filesystem::path& file) {
  if (file.empty()) return "";
  HONE_ASSIGN_OR_RETURN(std::string text, ReadText(file));
  if (!ParsePem(text, PEM_read_bio_X509, X509_free)) {
    return BadFile(file, "it holds no PEM certificate");
  }
  return text;
}

std::string DateFault(const std::filesystem::path& file, const std::string& certificates,
                      PemKind kind) {
  std::string fault;
  for (size_t at = 0; (at = certificates.find("-----BEGIN CERT", at)) != std::string::npos; ++at) {
    const auto one = ParsePem(certificates.substr(at), PEM_read_bio_X509, X509_free);
    if (!one) continue;
    const ASN1_TIME *start = X509_get0_notBefore(one.get()), *end = X509_get0_notAfter(one.get());
    const bool early = X509_cmp_current_time(start) > 0;
    if (!early && X509_cmp_current_time(end) > 0) return "";
    std::tm date = {};
    ASN1_TIME_to_tm(early ? start : end, &date);
    const absl::TimeZone utc = absl::UTCTimeZone();
    fault = absl::StrCat(file.string(), ": its certificate ",
                         early ? "is not valid until " : "expired at ",
                         absl::FormatTime("%Y-%m-%d %H:%M UTC", absl::FromTM(date, utc), utc));
    if (kind == PemKind::kChain) break;
  }
  ERR_clear_error();
  return fault;
}

}  // namespace hone::v1
