// A user's kernel, as its T1 file describes it. docs/kernels.md gives the meaning of each field.

#ifndef HONE_KERNELS_CUSTOM_KERNEL_H_
#define HONE_KERNELS_CUSTOM_KERNEL_H_

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/core/config.h"
#include "kernels/core/device.h"
#include "kernels/core/shape.h"
#include "kernels/custom/bundle.h"
#include "kernels/custom/expression.h"

namespace hone::custom {

struct Parameter {
  std::string name;
  Object list;                // of its values; numbers ascend
  std::vector<Value> values;  // the same, as a config has them
};

// What an argument holds before a run, or should hold after it.
struct Fill {
  enum Kind { kConstant, kRandom, kGenerator, kData };

  Kind kind = kConstant;
  Expression value;  // the constant, the bound of the random numbers, or element `i`
  uint64_t seed = 0;
  Bundle::Piece data;
};

struct Tolerance {
  enum Method {
    kByType,    // hone's own, which takes no threshold
    kSum,       // of the errors
    kEach,      // error
    kRelative,  // each error, over what is expected
    kAllClose,  // as in NumPy, with the threshold as `atol`
  };

  Method method = kByType;
  double threshold = 0;
};

struct Argument {
  enum Place { kScalar, kVector, kLocal, kSymbol };

  bool is_array() const { return place == kVector || place == kSymbol; }

  std::string name;
  Place place = kScalar;
  DType dtype = DType::kF32;
  int64_t width = 1;  // elements of the dtype in one of its type: 4 for float4
  Expression size;    // in its type
  Fill fill;
  bool is_read = true, is_written = true;
  bool is_constant = false;  // CUDA's __constant__ variable of its name gets a copy
  bool is_output = false;
  bool is_named_output = false;  // and not one merely because it may be written
  std::optional<Fill> reference;
  Tolerance tolerance;
};

// One dimension of the launch.
struct Extent {
  Expression local;
  Expression global;
  std::optional<std::vector<Expression>> divisors;  // of the problem's size, in place of `global`
};

// Its expressions name the parameters in order, then ProblemSize, then a generator's `i`.
struct Kernel {
  // INVALID_ARGUMENT names the file and the field at fault.
  static absl::StatusOr<std::shared_ptr<const Kernel>> Read(Bundle bundle);

  std::string label() const { return std::string(bundle.NameOf(Bundle::kLabel)); }

  Bundle bundle;
  std::string digest;  // of all that it is but its label, its size, and the caller's data

  std::vector<Parameter> parameters;
  Config wish;  // the defaults, which may break a condition
  std::vector<Expression> conditions;

  Backend backend = Backend::kOpenCl;
  std::string entry;   // the kernel's name in the source
  std::string source;  // with its includes
  std::vector<std::string> options;
  std::optional<Shape> size;
  std::array<Extent, 3> extents;
  bool global_counts_groups = false;
  Expression shared_bytes;
  std::vector<Argument> arguments;
  bool configs_agree = true;  // so an output with no reference must be as the default leaves it

  std::optional<int64_t> trials;
  std::optional<double> seconds, fraction;
};

}  // namespace hone::custom

#endif  // HONE_KERNELS_CUSTOM_KERNEL_H_
