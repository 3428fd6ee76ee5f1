// A run of indices, and ways to share it out.

#ifndef HONE_KERNELS_BACKENDS_CPU_RANGE_H_
#define HONE_KERNELS_BACKENDS_CPU_RANGE_H_

#include <algorithm>
#include <cstdint>

#include "kernels/core/shape.h"

namespace hone::cpu {

struct Range {
  int64_t size() const { return end - begin; }

  // The part of at most `length` that starts at `first`.
  Range From(int64_t first, int64_t length) const { return {first, std::min(end, first + length)}; }

  // One of `count` parts that are about equal and start at multiples of `unit`. It may be empty.
  Range Part(int64_t index, int64_t count, int64_t unit) const {
    if (count == 1) return *this;
    const int64_t units = CeilDiv(size(), unit);
    return {begin + units * index / count * unit,
            std::min(end, begin + units * (index + 1) / count * unit)};
  }

  int64_t begin = 0;
  int64_t end = 0;
};

}  // namespace hone::cpu

#endif  // HONE_KERNELS_BACKENDS_CPU_RANGE_H_
