// What every element of a result may be, for results whose rows repeat.

#ifndef HONE_KERNELS_CORE_VERIFY_BOUNDS_H_
#define HONE_KERNELS_CORE_VERIFY_BOUNDS_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "kernels/core/device.h"
#include "kernels/core/dtype.h"
#include "kernels/core/verify/expected.h"

namespace hone::verify {

class Bounds {
 public:
  // The result is [groups, rows, length], and in each group row r is like row r % period.
  struct Layout {
    int64_t groups = 1;
    int64_t rows = 1;
    int64_t length = 1;
    int64_t period = 1;
  };

  Bounds(DType dtype, const Layout& layout);

  // `index` is into [groups, period, length]. Threads may set different elements at once.
  void Set(int64_t index, const Expected& expected);

  absl::Status Check(const Buffer& output) const;

 private:
  DType dtype_;
  Layout layout_;
  std::vector<float> low_;
  std::vector<float> high_;
  std::vector<uint8_t> may_be_nan_;
};

// DATA_LOSS that shows one element.
absl::Status WrongElement(int64_t index, double got, double want);

}  // namespace hone::verify

#endif  // HONE_KERNELS_CORE_VERIFY_BOUNDS_H_
