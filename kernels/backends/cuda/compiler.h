// Compiles kernels with NVRTC, which is loaded at run time and needs no GPU.

#ifndef HONE_KERNELS_BACKENDS_CUDA_COMPILER_H_
#define HONE_KERNELS_BACKENDS_CUDA_COMPILER_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace hone::cuda {

class Compiler {
 public:
  // The library that $HONE_NVRTC names, or else the system's newest of CUDA `major` or before.
  // FAILED_PRECONDITION says where it looked.
  static absl::StatusOr<Compiler> Load(int major);

  const std::string& version() const { return version_; }  // such as "13.0"

  // From OpenCL C to a binary for an `architecture` such as 90. An error holds the compiler's log.
  absl::StatusOr<std::string> Compile(const std::string& source, int architecture) const;

  // The same from a user's CUDA C++, with an option on each line. After the binary come a zero byte
  // and the name that `kernel` has in it.
  absl::StatusOr<std::string> CompileUsers(const std::string& source, int architecture,
                                           const std::string& options,
                                           const std::string& kernel) const;

 private:
  explicit Compiler(void* library) : library_(library) {}

  template <typename... Arguments>
  int Call(const char* name, Arguments... arguments) const;

  // `kernel` may be empty.
  absl::StatusOr<std::string> Build(const std::string& source, int architecture,
                                    std::vector<std::string> options,
                                    const std::string& kernel) const;

  void* library_;
  std::string version_;
};

}  // namespace hone::cuda

#endif  // HONE_KERNELS_BACKENDS_CUDA_COMPILER_H_
