// Makes the contents of a user's arguments, and compares them.

#ifndef HONE_KERNELS_CUSTOM_CONTENTS_H_
#define HONE_KERNELS_CUSTOM_CONTENTS_H_

#include "absl/status/statusor.h"
#include "kernels/custom/instance.h"

namespace hone::custom {

// `count` elements of the argument's dtype. A scalar may depend on `config`. INVALID_ARGUMENT if
// the fill has another number of them, or a value that the dtype cannot hold.
absl::StatusOr<Bytes> ContentsOf(const Instance& instance, const Argument& argument,
                                 const Fill& fill, int64_t count, const Config* config = nullptr);

// What ContentsOf would say of the fill's length and of its first element, at little cost.
absl::Status CheckFill(const Instance& instance, const Argument& argument, const Fill& fill,
                       int64_t count, const Config* config);

// DATA_LOSS counts the wrong elements, and shows the first. Integers must be equal.
absl::Status CompareContents(const Argument& argument, const Bytes& expected, const Bytes& got);

}  // namespace hone::custom

#endif  // HONE_KERNELS_CUSTOM_CONTENTS_H_
