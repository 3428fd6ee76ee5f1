// Everything in a worker that belongs to one problem.

#ifndef HONE_TUNER_WORKER_WORKLOAD_H_
#define HONE_TUNER_WORKER_WORKLOAD_H_

#include <memory>

#include "absl/status/statusor.h"
#include "kernels/core/device.h"
#include "tuner/worker/protocol.h"

namespace hone::worker {

class Workload {
 public:
  // Does a kOpen.
  static absl::StatusOr<std::unique_ptr<Workload>> Open(const std::string& problem, Descriptor file,
                                                        Device& device);
  virtual ~Workload() = default;

  // Does a request that comes after kOpen in Request::Verb.
  virtual absl::Status Do(const Request& request, Descriptor file, Answer& answer) = 0;
};

}  // namespace hone::worker

#endif  // HONE_TUNER_WORKER_WORKLOAD_H_
