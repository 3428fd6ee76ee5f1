// Makes sure that an address is this daemon's to listen on, before the daemon does anything else.

#ifndef HONE_SERVER_CLAIM_H_
#define HONE_SERVER_CLAIM_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "proto/address.h"
#include "tuner/descriptor.h"

namespace hone::server {

enum class Reach { kThisMachine, kAnyone };

// Hold it for as long as the daemon listens. For a Unix socket it is a lock on PATH.lock.
class Claim {
 public:
  // UNAVAILABLE if something else listens there; a socket that a killed daemon left does not count.
  // INVALID_ARGUMENT for a host that is unknown or beyond `reach`, or a path that is not a socket.
  static absl::StatusOr<std::unique_ptr<Claim>> Take(const v1::Address& address, Reach reach);
  ~Claim();

 private:
  Claim() = default;

  std::string lock_path_;
  Descriptor lock_;
};

}  // namespace hone::server

#endif  // HONE_SERVER_CLAIM_H_
