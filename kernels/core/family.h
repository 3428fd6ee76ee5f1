// One kernel design for one back end.

#ifndef HONE_KERNELS_CORE_FAMILY_H_
#define HONE_KERNELS_CORE_FAMILY_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kernels/core/config.h"
#include "kernels/core/device.h"
#include "kernels/core/plan.h"
#include "kernels/core/problem.h"
#include "kernels/core/space.h"

namespace hone {

// File names and their text.
using SourceFiles = std::map<std::string, std::string>;

// Stateless, so safe from any thread. It sees only problems of its own operator and variant.
// Methods after Supports are called only where that holds, and with configs of the space. Supports
// and SpaceFor depend on no more of a problem than its key.
class Family {
 public:
  // `file` is the source file that defines the family.
  Family(std::string name, Backend backend, absl::string_view file = __builtin_FILE());
  virtual ~Family() = default;

  const std::string& name() const { return name_; }
  virtual bool RunsOn(Backend backend) const { return backend == backend_; }

  // Definition::variant of the problems that it runs. It completes "it is for …".
  virtual absl::string_view variant() const { return ""; }

  // A hash of what the family builds from (cmake/Digests.cmake). A change makes trials stale.
  virtual std::string Digest() const { return digest_; }

  // OK, or the reason that a user will see.
  virtual absl::Status Supports(const Problem& /*problem*/, const DeviceInfo& /*device*/) const {
    return absl::OkStatus();
  }

  // Never empty. Every config in it computes the right result.
  virtual Space SpaceFor(const Problem& problem, const DeviceInfo& device) const = 0;

  // Good configs by rule, the default first; at least one. A search tries them before any other.
  // They may be wishes: Guesses (catalog.h) moves each to the nearest valid config.
  virtual std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const = 0;

  // Valid configs that stand in for the default, in order, where that may not run.
  virtual std::vector<Config> Fallbacks(const DeviceInfo& /*device*/) const { return {}; }

  // The block of work at whose edges the code changes path. Tests derive their sizes from it.
  virtual Shape Tile(const Config& /*config*/) const { return {}; }

  // Builds the code and runs nothing. The problem is not empty.
  virtual absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const Problem& problem,
                                                         const Config& config,
                                                         Device& device) const = 0;

  // The source that MakePlan gives to a driver's compiler, if any.
  virtual std::string Program(const Problem& /*problem*/, const Config& /*config*/,
                              const DeviceInfo& /*device*/) const {
    return "";
  }

  // What a program without hone needs to run this config.
  virtual absl::StatusOr<SourceFiles> Emit(const Problem& /*problem*/, const Config& /*config*/,
                                           const DeviceInfo& /*device*/) const {
    return absl::InvalidArgumentError(
        "only the kernels of OpenCL and CUDA devices can be emitted as source");
  }

 protected:
  // For Supports.
  static absl::Status Need(bool holds, absl::string_view reason) {
    return holds ? absl::OkStatus() : absl::InvalidArgumentError(reason);
  }

 private:
  std::string name_;
  Backend backend_;
  std::string digest_;
};

}  // namespace hone

#endif  // HONE_KERNELS_CORE_FAMILY_H_
