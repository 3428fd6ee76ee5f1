#include "server/access/credentials.h"

#include "absl/types/span.h"
#include "grpc/grpc.h"
#include "grpc/grpc_security.h"

namespace hone::server {
namespace {

void ScreenHeaders(void* admission, grpc_auth_context*, const grpc_metadata* headers, size_t count,
                   grpc_process_auth_metadata_done_cb done, void* call) {
  const auto value_of = [&](absl::string_view name) {
    const auto text = [](const grpc_slice& slice) {
      return absl::string_view(reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)),
                               GRPC_SLICE_LENGTH(slice));
    };
    for (const grpc_metadata& header : absl::MakeSpan(headers, count)) {
      if (text(header.key) == name) return text(header.value);
    }
    return absl::string_view();
  };
  const grpc::Status status =
      static_cast<Admission*>(admission)->Screen(value_of(":path"), value_of("authorization"));
  done(call, nullptr, 0, nullptr, 0, static_cast<grpc_status_code>(status.error_code()),
       status.ok() ? nullptr : status.error_message().c_str());
}

// gRPC's C++ credentials take a metadata processor only with TLS, and copy every header for it.
class ScreeningCredentials final : public grpc::ServerCredentials {
 public:
  explicit ScreeningCredentials(Admission& admission) : admission_(admission) {}

  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>&) override {}

 private:
  grpc_server_credentials* Create() const {
    const Access& access = admission_.access();
    if (!access.uses_tls()) return grpc_insecure_server_credentials_create();
    grpc_ssl_pem_key_cert_pair identity = {access.identity().key.c_str(),
                                           access.identity().certificates.c_str()};
    const bool mutual = !access.client_ca().empty();
    return grpc_ssl_server_credentials_create_ex(
        mutual ? access.client_ca().c_str() : nullptr, &identity, 1,
        mutual ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
               : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE,
        nullptr);
  }

  int AddPortToServer(const std::string& target, grpc_server* server) override {
    const std::unique_ptr<grpc_server_credentials, void (*)(grpc_server_credentials*)> core(
        Create(), grpc_server_credentials_release);
    grpc_server_credentials_set_auth_metadata_processor(core.get(),
                                                        {ScreenHeaders, nullptr, &admission_});
    return grpc_server_add_http2_port(server, target.c_str(), core.get());
  }

  Admission& admission_;
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> MakeCredentials(Admission& admission) {
  return std::make_shared<ScreeningCredentials>(admission);
}

}  // namespace hone::server
