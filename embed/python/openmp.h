// The threads of another library's OpenMP runtime. With them, hone starts no threads of its own to
// spin against that library's.

#ifndef HONE_EMBED_PYTHON_OPENMP_H_
#define HONE_EMBED_PYTHON_OPENMP_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/core/plan.h"

namespace hone::python {

// `library` is loaded already, and is or depends on GNU's, LLVM's or Intel's runtime.
absl::StatusOr<std::unique_ptr<Team>> BorrowOpenMp(const std::string& library, int threads);

}  // namespace hone::python

#endif  // HONE_EMBED_PYTHON_OPENMP_H_
