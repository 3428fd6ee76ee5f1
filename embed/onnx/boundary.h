// Where ONNX Runtime calls in. Its C++ wrappers throw, and no exception may reach it.

#ifndef HONE_EMBED_ONNX_BOUNDARY_H_
#define HONE_EMBED_ONNX_BOUNDARY_H_

#include <onnxruntime_cxx_api.h>

#include <exception>
#include <string>

#include "absl/status/status.h"

namespace hone::onnx {

// Runs `work`, which gives an absl::Status, and reports its failure in ONNX Runtime's way.
OrtStatus* Guarded(auto work) noexcept {
  absl::Status status;
  try {
    status = work();
  } catch (const std::exception& error) {
    status = absl::InternalError(error.what());
  }
  if (status.ok()) return nullptr;
  const OrtErrorCode code = absl::IsInvalidArgument(status) ? ORT_INVALID_ARGUMENT : ORT_FAIL;
  return Ort::GetApi().CreateStatus(code, ("hone: " + std::string(status.message())).c_str());
}

}  // namespace hone::onnx

#endif  // HONE_EMBED_ONNX_BOUNDARY_H_
