// What the daemon counts, and the page on which Prometheus reads it.

#ifndef HONE_SERVER_MONITORING_METRICS_H_
#define HONE_SERVER_MONITORING_METRICS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "prometheus/exposer.h"
#include "proto/address.h"
#include "server/engine/engine.h"
#include "server/engine/request.h"
#include "server/monitoring/logging.h"

namespace hone::server {

class Admission;

// Answers GET /metrics for as long as it lives.
struct MetricsPage {
  std::shared_ptr<prometheus::Collectable> levels;
  std::unique_ptr<prometheus::Exposer> exposer;
};

// Safe from any thread.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  void CountCall(const EndedCall& call);
  void CountRun(const Served& served);
  void CountTrial(absl::string_view device, absl::string_view outcome);

  // The page has the counts, and the state of the engine and the admission at that moment. It must
  // outlive none of them. A port of 0 is replaced by the one that the system chose.
  absl::StatusOr<MetricsPage> Publish(v1::Address& address, Engine& engine,
                                      const Admission& admission);

 private:
  struct Parts;

  const std::unique_ptr<Parts> parts_;
};

}  // namespace hone::server

#endif  // HONE_SERVER_MONITORING_METRICS_H_
