// Serves problems with the best config known, and tunes them.

#ifndef HONE_SERVER_ENGINE_ENGINE_H_
#define HONE_SERVER_ENGINE_ENGINE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "kernels/core/device.h"
#include "kernels/core/problem.h"
#include "kernels/custom/library.h"
#include "server/engine/cache/cache.h"
#include "server/engine/jobs/jobs.h"
#include "server/engine/memory/memory.h"
#include "server/engine/options.h"
#include "server/engine/request.h"
#include "server/engine/serving/chain.h"
#include "tuner/tuner.h"

namespace hone {

struct Tuned {
  std::string device;
  std::string entry_id;
  TuneResult result;
  std::string pinned_config;  // if a pin will go on serving in place of the winner
};

// Safe from any thread. Sizes are checked before anything is allocated: past a limit, or past the
// device's memory, a call fails with RESOURCE_EXHAUSTED. An unknown device is NOT_FOUND. A long
// call ends with CANCELLED soon after its `cancelled` holds.
class Engine {
 public:
  using HostInputs = absl::Span<const HostBytes>;
  using HostOutput = absl::FunctionRef<std::byte*(int64_t bytes)>;

  // Finds the devices, opens the cache and, if long-lived, takes up its unfinished jobs.
  static absl::StatusOr<std::unique_ptr<Engine>> Open(EngineOptions options);
  ~Engine();

  // Ends tuning with UNAVAILABLE, leaves jobs resumable and saves the misses. Other calls still
  // work, so that requests can drain.
  void Shutdown();

  // Probing is what finds a device's features, and may take seconds.
  std::vector<DeviceInfo> devices(bool probed = true) const;
  const std::vector<std::string>& device_notes() const;  // why a device is missing
  std::vector<std::string> DevicesDown() const;  // those that failed, and whose driver refuses them

  // What would serve. Builds, runs and records nothing.
  absl::StatusOr<Choice> Explain(const Problem& problem, const Request& request);

  // `inputs` are in the order of Problem::inputs(). `output` is called after every check, for the
  // memory of each result. On "cpu" the kernel uses the caller's memory, with no copy. A forced,
  // pinned, stale or imported config first passes in a worker, once; if it fails there, a forced
  // one is FAILED_PRECONDITION and any other gives way to the next choice.
  absl::StatusOr<Served> Execute(const Problem& problem, const Request& request, HostInputs inputs,
                                 HostOutput output);

  // The same for any number of steps, on operands that may be resident. Every step is checked, and
  // its config chosen, before any runs. A constant input that is resident is packed once.
  absl::StatusOr<ChainResult> ExecuteChain(const ChainRequest& request);

  // Chooses and checks as Execute does, and leaves the running to the caller.
  absl::StatusOr<Bound> Bind(const Problem& problem, const Request& request);

  // For a problem that is not tuned, and that the caller will run in some other way.
  absl::Status RecordMiss(const Problem& problem, absl::string_view device);

  // Times what would serve, on data of its own, once any neighbour's config has had its race.
  // Records no miss.
  absl::StatusOr<Served> Bench(const Problem& problem, const Request& request);

  absl::StatusOr<ConfigList> Configs(const Problem& problem, absl::string_view device,
                                     const ConfigQuery& query);

  // As custom::KeepSent. PERMISSION_DENIED for source, unless the options accept it.
  absl::StatusOr<std::string> SendKernel(const KernelFiles& files,
                                         std::vector<custom::Bundle::Piece> data);

  // FAILED_PRECONDITION if the engine is read-only.
  absl::StatusOr<Tuned> Tune(const Problem& problem, absl::string_view device, TuneOptions options);

  Jobs& jobs();
  Cache& cache();
  Memory& memory();

 private:
  struct Parts;
  explicit Engine(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_ENGINE_H_
