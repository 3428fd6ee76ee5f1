#include "client/tls_diagnosis.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <memory>

#include "absl/strings/str_cat.h"
#include "proto/credential_files.h"

namespace hone::client {

std::string TlsFault(const v1::Address& daemon, const ClientOptions& options) {
  for (const auto& [file, kind] : {std::pair(options.tls_cert, v1::PemKind::kChain),
                                   std::pair(options.tls_ca, v1::PemKind::kAuthorities)}) {
    std::string fault = v1::DateFault(file, v1::ReadCertificates(file).value_or(""), kind);
    if (!fault.empty()) return fault;
  }
  if (daemon.is_unix()) return "";

  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context(SSL_CTX_new(TLS_client_method()),
                                                             SSL_CTX_free);
  options.tls_ca.empty() ? SSL_CTX_set_default_verify_paths(context.get())
                         : SSL_CTX_load_verify_file(context.get(), options.tls_ca.c_str());
  const std::unique_ptr<BIO, void (*)(BIO*)> link(BIO_new_ssl_connect(context.get()), BIO_free_all);
  SSL* session = nullptr;
  BIO_get_ssl(link.get(), &session);
  SSL_set_verify(session, SSL_VERIFY_PEER, nullptr);
  SSL_set1_host(session, daemon.host.c_str());
  BIO_set_conn_hostname(link.get(), daemon.ToString().c_str());
  constexpr int kSeconds = 2, kNapMilliseconds = 10;
  BIO_do_connect_retry(link.get(), kSeconds, kNapMilliseconds);
  ERR_clear_error();
  const long verdict = SSL_get_verify_result(session);
  if (verdict == X509_V_OK) return "";
  return absl::StrCat("its certificate is refused: ", X509_verify_cert_error_string(verdict));
}

}  // namespace hone::client
