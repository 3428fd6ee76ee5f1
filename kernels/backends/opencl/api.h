// The OpenCL 1.2 API, and its errors as statuses.

#ifndef HONE_KERNELS_BACKENDS_OPENCL_API_H_
#define HONE_KERNELS_BACKENDS_OPENCL_API_H_

#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_TARGET_OPENCL_VERSION 120
#include <CL/opencl.hpp>

#include "base/status.h"

namespace hone::opencl {

// `doing` completes "OpenCL error N while …".
inline absl::Status StatusOf(cl_int code, absl::string_view doing) {
  if (code == CL_SUCCESS) return absl::OkStatus();
  if (code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY) {
    return ResourceExhausted("OpenCL ran out of memory while ", doing);
  }
  return Internal("OpenCL error ", code, " while ", doing);
}

}  // namespace hone::opencl

#endif  // HONE_KERNELS_BACKENDS_OPENCL_API_H_
