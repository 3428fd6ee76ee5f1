// Between NumPy's arrays and the protocol's tensors.

#ifndef HONE_CLIENT_TENSOR_H_
#define HONE_CLIENT_TENSOR_H_

#include "absl/status/statusor.h"
#include "client/npy.h"
#include "hone/v1/problem.pb.h"

namespace hone::client {

// The NumPy type that holds a tensor of `dtype`. NumPy has no bf16, so that is float32.
NpyType StorageOf(v1::DType dtype);

// Any array converts to a float type, rounding to nearest even; to bf16 by way of f32, as NumPy's
// and PyTorch's users get it. Integers convert to plain ones if every value fits. Any other
// type needs an array of its storage type.
absl::StatusOr<v1::Tensor> ToTensor(NpyArray array, v1::DType dtype);

// Exact.
NpyArray ToArray(v1::Tensor tensor);

}  // namespace hone::client

#endif  // HONE_CLIENT_TENSOR_H_
