// gRPC says only that a TLS connection failed. This finds out why.

#ifndef HONE_CLIENT_TLS_DIAGNOSIS_H_
#define HONE_CLIENT_TLS_DIAGNOSIS_H_

#include <string>

#include "client/options.h"
#include "proto/address.h"

namespace hone::client {

// What is wrong with this side's certificates, or with the daemon's, which takes another handshake.
// Empty if nothing is found.
std::string TlsFault(const v1::Address& daemon, const ClientOptions& options);

}  // namespace hone::client

#endif  // HONE_CLIENT_TLS_DIAGNOSIS_H_
