// Builds OpenCL programs, and keeps them in memory and on disk.

#ifndef HONE_KERNELS_BACKENDS_OPENCL_PROGRAMS_H_
#define HONE_KERNELS_BACKENDS_OPENCL_PROGRAMS_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "base/lru_cache.h"
#include "kernels/backends/gpu/recipe.h"
#include "kernels/backends/opencl/api.h"
#include "kernels/discovery.h"

namespace hone::opencl {

// Safe from any thread. A slow build holds up only those who want the same program.
class Programs {
 public:
  Programs(cl::Context context, cl::Device device, const DeviceOptions& options);

  // A failed build's status holds the compiler's log. UNAVAILABLE if the disk is at fault.
  absl::StatusOr<cl::Program> Get(const std::string& source,
                                  const std::string& options = gpu::kBuildOptions);

 private:
  absl::StatusOr<cl::Program> LoadOrBuild(const std::string& source,
                                          const std::string& options) const;
  absl::StatusOr<cl::Program> FromBinary(const std::string& binary,
                                         const std::string& options) const;
  absl::StatusOr<cl::Program> Build(cl::Program program, std::string options) const;

  const cl::Context context_;
  const cl::Device device_;
  const bool is_pocl_;
  const std::filesystem::path folder_;  // empty keeps nothing on disk
  const std::filesystem::path salt_file_;
  LruCache<cl::Program> recent_{64};  // by options and source
};

}  // namespace hone::opencl

#endif  // HONE_KERNELS_BACKENDS_OPENCL_PROGRAMS_H_
