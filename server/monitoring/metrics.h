// What the daemon counts, and the page on which Prometheus reads it.

#ifndef HONE_SERVER_MONITORING_METRICS_H_
#define HONE_SERVER_MONITORING_METRICS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "proto/address.h"
#include "server/engine/request.h"
#include "server/monitoring/ended_call.h"

namespace hone {
class Engine;
}

namespace hone::server {

class Admission;

// Safe from any thread.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  void CountCall(const EndedCall& call);
  void CountRun(const Served& served);
  void CountTrial(absl::string_view device, absl::string_view outcome);

 private:
  friend class MetricsServer;
  struct Parts;

  const std::unique_ptr<Parts> parts_;
};

// Answers GET /metrics with the counts, and with the state of the engine and the admission at that
// moment. It must outlive none of them.
class MetricsServer {
 public:
  static absl::StatusOr<std::unique_ptr<MetricsServer>> Start(v1::Address address, Metrics& metrics,
                                                              Engine& engine,
                                                              const Admission& admission);
  ~MetricsServer();

  // With the port that the system chose, if 0 was asked for.
  const v1::Address& address() const { return address_; }

 private:
  struct Parts;
  MetricsServer(v1::Address address, std::unique_ptr<Parts> parts);

  const v1::Address address_;
  const std::unique_ptr<Parts> parts_;
};

}  // namespace hone::server

#endif  // HONE_SERVER_MONITORING_METRICS_H_
