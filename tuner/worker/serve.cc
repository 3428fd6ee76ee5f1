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
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "kernels/discovery.h"
#include "tuner/worker/protocol.h"
#include "tuner/worker/workload.h"

namespace hone::worker {
namespace {

Reply Respond(const Request& request, Descriptor file, Device& device,
              std::unique_ptr<Workload>& workload) try {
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
    workload = nullptr;
    HONE_ASSIGN_OR_RETURN(workload, Workload::Open(request.text, std::move(file), device));
  } else {
    HONE_RETURN_IF_ERROR(workload->Do(request, std::move(file), answer));
  }
  return answer;
} catch (const std::bad_alloc&) {
  if (request.verb != Request::kLoad) throw;
  return ResourceExhausted("the host has too little memory for its test data");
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
  std::unique_ptr<Workload> workload;
  Descriptor file;
  const auto answer = [&](const Request& request) -> Reply {
    if (!device) {
      HONE_ASSIGN_OR_RETURN(device, OpenDevice(argv[1], {.program_cache = argv[2]}));
    }
    return Respond(request, std::move(file), *device, workload);
  };
  while (const std::optional<Request> request = ReceiveRequest(kSocket, file)) {
    if (!SendReply(kSocket, answer(*request))) break;
  }
  return 0;
}

}  // namespace hone::worker
