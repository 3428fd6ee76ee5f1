// Accepts the daemon's connections. gRPC's own listener ends for good once descriptors run out.

#ifndef HONE_SERVER_LISTENER_H_
#define HONE_SERVER_LISTENER_H_

#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "base/descriptor.h"
#include "proto/address.h"

namespace hone::server {

// Listening, non-blocking sockets for each of the host's addresses that can have one, or for the
// path, in place of any socket that is there. Fills in a port of 0. Errors are as AddressLock's.
absl::StatusOr<std::vector<Descriptor>> Listen(v1::Address& address, absl::string_view danger = "");

absl::Status CannotListen(const v1::Address& address, int error);

class Listener {
 public:
  // Takes the listening socket and a new, non-blocking connection, which it owns.
  using Take = std::function<void(int listening, int connection)>;

  // It removes `path`, unless that is empty, when it ends.
  Listener(std::vector<Descriptor> sockets, std::string path, Take take);
  ~Listener();

 private:
  void Accept() const;

  const std::vector<Descriptor> sockets_;
  const std::string path_;
  const Take take_;
  std::jthread thread_;
};

}  // namespace hone::server

#endif  // HONE_SERVER_LISTENER_H_
