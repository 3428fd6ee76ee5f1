#include "tuner/worker/serve.h"

#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <memory>
#include <new>
#include <optional>
#include <random>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/lru_cache.h"
#include "base/status.h"
#include "kernels/core/catalog.h"
#include "kernels/core/problem_text.h"
#include "kernels/core/verify/verifier.h"
#include "kernels/discovery.h"
#include "tuner/stopwatch.h"
#include "tuner/worker/protocol.h"

namespace hone::worker {
namespace {

// Everything that belongs to one problem.
class Workload {
 public:
  Workload(Problem problem, Device& device) : problem_(std::move(problem)), device_(device) {}

  absl::Status Do(const Request& request, Answer& answer) {
    if (request.verb == Request::kLoad) return Load(request.calls > 0);
    HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Plan> plan,
                          plans_.Get(request.text, [&] { return Build(request.text); }));
    if (request.verb == Request::kVerify) {
      HONE_ASSIGN_OR_RETURN(answer.first, verifier_->Check(*plan));
    } else if (request.verb == Request::kTime) {
      if (timed_ != plan) HONE_RETURN_IF_ERROR(stopwatch_->Use(*plan));
      timed_ = plan;
      HONE_ASSIGN_OR_RETURN(answer.first, stopwatch_->Time(request.calls));
      answer.second = stopwatch_->waited_us();
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Load(bool for_timing) try {
    HONE_ASSIGN_OR_RETURN(verifier_, Verifier::Create(problem_, device_, std::random_device()()));
    if (for_timing) {
      HONE_ASSIGN_OR_RETURN(stopwatch_, Stopwatch::Create(problem_, device_));
    }
    return absl::OkStatus();
  } catch (const std::bad_alloc&) {
    return ResourceExhausted("the host has too little memory for its test data");
  }

  absl::StatusOr<std::shared_ptr<Plan>> Build(const std::string& text) {
    HONE_ASSIGN_OR_RETURN(const Config config, Config::Parse(text));
    return MakePlan(problem_, config, device_);
  }

  const Problem problem_;
  Device& device_;
  LruCache<Plan> plans_{kKeptPlans};
  std::unique_ptr<Verifier> verifier_;
  std::unique_ptr<Stopwatch> stopwatch_;
  std::shared_ptr<Plan> timed_;
};

Reply Respond(const Request& request, Device& device, std::optional<Workload>& workload) {
  Answer answer;
  // A worker that only builds may need no context.
  if (request.verb <= Request::kLoad && request.verb != Request::kOpen)
    HONE_RETURN_IF_ERROR(device.Wake());
  if (request.verb == Request::kProbe) {
    answer.first = device.info().local_memory_bytes;
    answer.text = absl::StrJoin(device.info().features, " ");
  } else if (request.verb == Request::kSelfTest) {
    HONE_RETURN_IF_ERROR(device.SelfTest());
  } else if (request.verb == Request::kLimits) {
    HONE_ASSIGN_OR_RETURN(const DType dtype, ParseDType(request.text));
    HONE_ASSIGN_OR_RETURN(const DeviceLimits limits, device.MeasureLimits(dtype));
    answer = {limits.bytes_per_second, limits.flops};
  } else if (request.verb == Request::kOpen) {
    HONE_ASSIGN_OR_RETURN(Problem problem, ParseProblem(request.text));
    workload.emplace(std::move(problem), device);
  } else {
    HONE_RETURN_IF_ERROR(workload->Do(request, answer));
  }
  return answer;
}

void BecomeExpendable() {
  // SIGKILL ends even a paused or hung process. If the parent is gone already, the greeting fails.
  prctl(PR_SET_PDEATHSIG, SIGKILL);

  // A signal meant for the whole service must not look like a candidate's crash.
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, SIG_IGN);

  const rlimit no_core_files = {};
  setrlimit(RLIMIT_CORE, &no_core_files);
  std::ofstream("/proc/self/oom_score_adj") << 1000;
}

}  // namespace

int Main(int argc, char** argv) {
  if (argc == 3) BecomeExpendable();
  if (argc != 3 || !SendReply(kSocket, Answer())) {
    std::cerr << "hone-worker runs kernels for hone's tuner, which starts it by itself.\n";
    return 2;
  }
  std::unique_ptr<Device> device;
  std::optional<Workload> workload;
  const auto answer = [&](const Request& request) -> Reply {
    if (!device) {
      HONE_ASSIGN_OR_RETURN(device, OpenDevice(argv[1], {.program_cache = argv[2]}));
    }
    return Respond(request, *device, workload);
  };
  while (const std::optional<Request> request = ReceiveRequest(kSocket)) {
    if (!SendReply(kSocket, answer(*request))) break;
  }
  return 0;
}

}  // namespace hone::worker
