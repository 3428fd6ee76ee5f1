// Builds OpenCL programs, and keeps them in memory and on disk.

#ifndef HONE_KERNELS_BACKENDS_OPENCL_RUNTIME_PROGRAMS_H_
#define HONE_KERNELS_BACKENDS_OPENCL_RUNTIME_PROGRAMS_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "base/lru_cache.h"
#include "kernels/backends/opencl/runtime/api.h"

namespace hone::opencl {

// Safe from any thread. A slow build holds up only those who want the same program.
class Programs {
 public:
  // An empty `folder` keeps nothing on disk.
  Programs(cl::Context context, cl::Device device, std::filesystem::path folder)
      : context_(std::move(context)), device_(std::move(device)), folder_(std::move(folder)) {}

  // A failed build's status holds the compiler's log.
  absl::StatusOr<cl::Program> Get(const std::string& source);

 private:
  absl::StatusOr<cl::Program> LoadOrBuild(const std::string& source) const;
  absl::StatusOr<cl::Program> FromBinary(const std::string& binary) const;
  absl::StatusOr<cl::Program> Build(cl::Program program) const;

  const cl::Context context_;
  const cl::Device device_;
  const std::filesystem::path folder_;
  LruCache<cl::Program> recent_{64};  // by source
};

}  // namespace hone::opencl

#endif  // HONE_KERNELS_BACKENDS_OPENCL_RUNTIME_PROGRAMS_H_
