// Makes sure that an address is this daemon's to listen on, before the daemon does anything else.

#ifndef HONE_SERVER_ADDRESS_LOCK_H_
#define HONE_SERVER_ADDRESS_LOCK_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/descriptor.h"
#include "proto/address.h"

namespace hone::server {

// Hold it for as long as the daemon listens. For a Unix socket it is a lock on PATH.lock.
class AddressLock {
 public:
  // UNAVAILABLE if something else listens there; a socket that a killed daemon left does not count.
  // INVALID_ARGUMENT for an unknown host or a path that is not a socket; and, unless `danger` is
  // empty, for a host that other machines could reach, with `danger` as the reason.
  static absl::StatusOr<std::unique_ptr<AddressLock>> Take(const v1::Address& address,
                                                           absl::string_view danger);
  ~AddressLock();

 private:
  AddressLock() = default;

  std::string lock_path_;
  Descriptor lock_;
};

}  // namespace hone::server

#endif  // HONE_SERVER_ADDRESS_LOCK_H_
