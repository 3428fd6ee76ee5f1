// What every call passes through.

#ifndef HONE_SERVER_ACCESS_ADMISSION_H_
#define HONE_SERVER_ACCESS_ADMISSION_H_

#include <atomic>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "grpcpp/server_context.h"
#include "server/access/access.h"
#include "server/handlers/caller.h"

namespace hone::server {

class Metrics;

// Only work counts against the limit on requests in flight.
enum class Load {
  kWork,
  kSession,  // it waits for as long as its client likes
  kProbe,    // it answers at once
};

struct Rpc {
  const char* name;
  Role needs;
  Load load = Load::kWork;
};

// Safe from any thread.
class Admission {
 public:
  // `metrics` may be null.
  Admission(Access access, int64_t max_requests, int64_t max_reply_bytes, Metrics* metrics)
      : access_(std::move(access)),
        max_requests_(max_requests),
        max_reply_bytes_(max_reply_bytes),
        metrics_(metrics) {}

  // Turns away, from its headers alone, a call that has no valid token or no room. Only health's
  // calls always pass. `path` is /SERVICE/METHOD.
  grpc::Status Screen(absl::string_view path, absl::string_view authorization);

  // Admits the call, runs `handle`, and logs and counts how it ended.
  grpc::Status Serve(const Rpc& rpc, grpc::ServerContext& context,
                     absl::FunctionRef<absl::Status(const Caller&)> handle);

  // Gives back the room of the reply that this thread has served, once that is written.
  void EndReply();

  absl::StatusOr<Role> RoleOf(const grpc::ServerContext& context) const;
  const Access& access() const { return access_; }

  void RefuseNewCalls() { stopping_ = true; }
  bool stopping() const { return stopping_; }

  int64_t requests() const { return requests_; }
  int64_t idle_calls() const { return idle_calls_; }

 private:
  absl::Status CheckRoom(int64_t requests) const;
  absl::Status ReserveReply(int64_t bytes);
  absl::Status Admit(const Rpc& rpc, grpc::ServerContext& context,
                     absl::FunctionRef<absl::Status(const Caller&)> handle);

  const Access access_;
  const int64_t max_requests_;
  const int64_t max_reply_bytes_;
  Metrics* const metrics_;
  std::atomic<bool> stopping_ = false;
  std::atomic<int64_t> requests_ = 0;
  std::atomic<int64_t> idle_calls_ = 0;
  std::atomic<int64_t> reply_bytes_ = 0;
};

}  // namespace hone::server

#endif  // HONE_SERVER_ACCESS_ADMISSION_H_
