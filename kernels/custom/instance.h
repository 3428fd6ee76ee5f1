// A user's kernel at one size, with the caller's --arg and --expect in place.

#ifndef HONE_KERNELS_CUSTOM_INSTANCE_H_
#define HONE_KERNELS_CUSTOM_INSTANCE_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/core/tensor_spec.h"
#include "kernels/custom/kernel.h"

namespace hone::custom {

struct Instance {
  // An argument that is a Vector or a Symbol.
  struct Array {
    const Argument* argument;
    TensorSpec spec;
    bool is_as_baseline = false;  // it must end as the default config leaves it
  };

  // `values` is the text of --arg. `size` is null for the file's own.
  static absl::StatusOr<std::shared_ptr<const Instance>> Create(
      std::shared_ptr<const Kernel> kernel, const Shape* size, absl::string_view values);

  // By its name or its place. INVALID_ARGUMENT blames `giver`, and lists the names.
  absl::StatusOr<size_t> FindArgument(absl::string_view name, absl::string_view giver) const;

  // The value of one of the kernel's names. Without a config, a parameter is the list of its
  // values.
  Object Lookup(size_t name, const Config* config) const;

  // With the config's values, or if that gives it no value, with their lists.
  absl::StatusOr<Object> Evaluate(const Expression& expression, const Config* config) const;

  // The same, for a size. A float loses its fraction.
  absl::StatusOr<int64_t> Count(const Expression& expression, const Config* config) const;

  std::shared_ptr<const Kernel> kernel;
  Shape size;  // empty if the kernel has none
  Object size_list;
  std::vector<Argument> arguments;
  std::vector<Array> arrays;
  std::string checked_against;
};

}  // namespace hone::custom

#endif  // HONE_KERNELS_CUSTOM_INSTANCE_H_
