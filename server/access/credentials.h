// How a listening port greets its connections.

#ifndef HONE_SERVER_ACCESS_CREDENTIALS_H_
#define HONE_SERVER_ACCESS_CREDENTIALS_H_

#include <memory>

#include "grpcpp/security/server_credentials.h"
#include "server/access/admission.h"

namespace hone::server {

// TLS if the admission's access has it. Either way the admission screens each call, of any service,
// before its message is read. The admission must outlive the server.
std::shared_ptr<grpc::ServerCredentials> MakeCredentials(Admission& admission);

}  // namespace hone::server

#endif  // HONE_SERVER_ACCESS_CREDENTIALS_H_
