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

  Reply Answer(const Request& request) {
    if (request.verb == Request::kLoad) return Load(request.calls > 0);
    HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Plan> plan,
                          plans_.Get(request.text, [&] { return Build(request.text); }));
    if (request.verb == Request::kBuild) return 0;
    if (request.verb == Request::kVerify) return verifier_->Check(*plan);
    if (timed_ != plan) HONE_RETURN_IF_ERROR(stopwatch_->Use(*plan));
    timed_ = plan;
    return stopwatch_->Time(request.calls);
  }

 private:
  Reply Load(bool for_timing) {
    try {
      HONE_ASSIGN_OR_RETURN(verifier_, Verifier::Create(problem_, device_, std::random_device()()));
      if (!for_timing) return 0;
      HONE_ASSIGN_OR_RETURN(stopwatch_, Stopwatch::Create(problem_, device_));
      return 0;
    } catch (const std::bad_alloc&) {
      return ResourceExhausted("the host has too little memory for its test data");
    }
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
  if (argc != 3 || !SendReply(kSocket, 0.0)) {
    std::cerr << "hone-worker runs kernels for hone's tuner, which starts it by itself.\n";
    return 2;
  }
  std::unique_ptr<Device> device;
  std::optional<Workload> workload;
  const auto answer = [&](const Request& request) -> Reply {
    if (request.verb != Request::kOpen) return workload->Answer(request);
    if (!device) {
      HONE_ASSIGN_OR_RETURN(device, OpenDevice(argv[1], {.program_cache = argv[2]}));
    }
    HONE_ASSIGN_OR_RETURN(Problem problem, ParseProblem(request.text));
    workload.emplace(std::move(problem), *device);
    return 0;
  };
  while (const std::optional<Request> request = ReceiveRequest(kSocket)) {
    if (!SendReply(kSocket, answer(*request))) break;
  }
  return 0;
}

}  // namespace hone::worker
