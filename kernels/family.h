// One kernel design for one back end.

#ifndef HONE_KERNELS_FAMILY_H_
#define HONE_KERNELS_FAMILY_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kernels/config.h"
#include "kernels/device.h"
#include "kernels/plan.h"
#include "kernels/problem.h"
#include "kernels/space.h"

namespace hone {

// File names and their text.
using SourceFiles = std::map<std::string, std::string>;

// Stateless, so safe from any thread. Methods after Supports are called only where it holds, and
// with configs of the space. Supports and SpaceFor depend on no more of a problem than its key.
class Family {
 public:
  virtual ~Family() = default;

  virtual absl::string_view name() const = 0;
  virtual Backend backend() const = 0;

  // A hash of the sources and build flags. A change makes earlier trials stale.
  virtual std::string Digest() const = 0;

  // OK, or the reason that a user will see.
  virtual absl::Status Supports(const Problem& problem, const DeviceInfo& device) const = 0;

  // Never empty. Every config in it computes the right result.
  virtual Space SpaceFor(const Problem& problem, const DeviceInfo& device) const = 0;

  // Good configs by rule, the default first; at least one. A search tries them before any other.
  // They may be wishes: Guesses (catalog.h) moves each to the nearest valid config.
  virtual std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const = 0;

  // An untuned problem is served by the family that ranks highest here.
  virtual int Rank(const Problem& /*problem*/, const DeviceInfo& /*device*/) const { return 0; }

  // The block of work at whose edges the code changes path: {rows, columns} for softmax and
  // {m, n, k} for matmul. Tests derive their sizes from it.
  virtual Shape Tile(const Config& config) const = 0;

  // Builds the code and runs nothing. The problem is not empty.
  virtual absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const Problem& problem,
                                                         const Config& config,
                                                         Device& device) const = 0;

  // What a program without hone needs to run this config.
  virtual absl::StatusOr<SourceFiles> Emit(const Problem& /*problem*/, const Config& /*config*/,
                                           const DeviceInfo& /*device*/) const {
    return absl::InvalidArgumentError("only OpenCL kernels can be emitted as source");
  }
};

}  // namespace hone

#endif  // HONE_KERNELS_FAMILY_H_
