// Softmax is checked on rows of every troublesome kind. A prime number of distinct rows repeats
// down the tensor, so the reference stays small and a misplaced row still shows.

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "base/status.h"
#include "kernels/core/verify/bounds.h"
#include "kernels/core/verify/case.h"
#include "kernels/core/verify/elements.h"
#include "kernels/softmax/reference.h"

namespace hone::verify {
namespace {

enum RowKind { kNoise, kOffsetDown, kSharpPeak, kMasked, kOffsetUp, kPeak, kConstant, kRowKinds };

// As a byte or a pair of bytes, a result that few rows hold.
constexpr std::byte kIntegerPoison{0xA5};

// Stored values that give each kind of row its character.
struct Levels {
  double middle = 0;
  double spread = 0;
  double peak = 0;
  double up = 0;  // for floats, far enough that exp overflows unless the maximum is subtracted
  double down = 0;
  double mask = 0;
};

Levels LevelsFor(const Problem& problem) {
  if (!IsFloat(problem.dtype())) {
    const double low = LowestOf(problem.dtype());
    const double high = HighestOf(problem.dtype());
    return {(low + high) / 2, (high - low) / 4, high, high, low, low};
  }
  const double beta = SoftmaxOf(problem).beta;
  const double unit = std::clamp(1 / std::abs(beta), 1e-2, 1e2);
  const double rising = std::copysign(unit, beta);
  const double mask = beta > 0 ? -std::numeric_limits<double>::infinity() : -50 * rising;
  return {0, 4 * unit, 12 * rising, 200 * rising, -200 * rising, mask};
}

std::vector<double> DrawRow(RowKind kind, int64_t width, const Levels& levels,
                            std::mt19937_64& random) {
  std::uniform_real_distribution<double> noise(-levels.spread, levels.spread);
  const double base = kind == kOffsetUp     ? levels.up
                      : kind == kOffsetDown ? levels.down
                                            : levels.middle;
  std::vector<double> row(width, base + noise(random));
  if (kind == kConstant) return row;
  for (double& value : row) value = base + noise(random);

  // Both ends are where vector code changes path.
  const int64_t places[] = {0, width - 1, static_cast<int64_t>(random() % width)};
  const int64_t place = places[random() % 3];
  if (kind == kPeak) row[place] = levels.peak;
  if (kind == kSharpPeak) row[place] = levels.up;
  if (kind == kMasked) {
    for (int64_t i = 0; i < width; ++i) {
      if (i != place && (i < width / 2 || random() % 4 == 0)) row[i] = levels.mask;
    }
  }
  return row;
}

int64_t DistinctSlabs(const Softmax& softmax) {
  constexpr int64_t kReferenceElements = 1 << 17;
  int64_t period = kRowKinds;
  for (const int64_t prime : {13, 29, 61, 127, 251, 509}) {
    if (prime * softmax.width * softmax.inner <= kReferenceElements) period = prime;
  }
  return std::min(period, softmax.outer);
}

absl::StatusOr<Case> MakeCase(const Problem& problem, int64_t first_kind, Device& device,
                              uint64_t seed) {
  const Softmax& softmax = SoftmaxOf(problem);
  const DType dtype = problem.dtype();
  const int64_t period = DistinctSlabs(softmax);
  const int64_t slab = softmax.width * softmax.inner;
  const Levels levels = LevelsFor(problem);

  Bytes tile(period * slab * SizeOf(dtype));
  Bounds bounds(dtype, {.rows = softmax.outer, .length = slab, .period = period});
  ParallelRanges(period * softmax.inner, 40.0 * softmax.width, [&](int64_t begin, int64_t end) {
    std::mt19937_64 random(seed + begin);
    for (int64_t row = begin; row < end; ++row) {
      const auto kind = static_cast<RowKind>((first_kind + row) % kRowKinds);
      const std::vector<double> values = DrawRow(kind, softmax.width, levels, random);
      const int64_t start = row / softmax.inner * slab + row % softmax.inner;
      for (int64_t i = 0; i < softmax.width; ++i) {
        StoreElement(dtype, values[i], tile.data(), start + i * softmax.inner);
      }
      const std::vector<Expected> expected = ReferenceSoftmaxRow(problem, {&tile, 1}, row);
      for (int64_t i = 0; i < softmax.width; ++i) {
        bounds.Set(start + i * softmax.inner, expected[i]);
      }
    }
  });

  Case test{.name = "random, peaked, constant, offset and masked rows",
            .poison = IsFloat(dtype) ? kNanPoison : kIntegerPoison,
            .checks = {std::bind_front(&Bounds::Check, std::move(bounds))}};
  HONE_ASSIGN_OR_RETURN(test.inputs.emplace_back(),
                        UploadRepeated(device, tile, problem.inputs()[0].bytes()));
  return test;
}

}  // namespace

absl::StatusOr<std::vector<Case>> SoftmaxCases(const Problem& problem, Device& device,
                                               std::mt19937_64& random) {
  // A problem of few rows needs several runs to see every kind, as far as memory allows.
  constexpr int64_t kMostBytes = 256 << 20;
  const int64_t rows = SoftmaxOf(problem).rows();
  const int64_t runs =
      std::min(CeilDiv(kRowKinds, rows), CeilDiv(kMostBytes, problem.outputs()[0].bytes()));
  std::vector<Case> cases;
  for (int64_t run = 0; run < runs; ++run) {
    HONE_ASSIGN_OR_RETURN(cases.emplace_back(), MakeCase(problem, run * rows, device, random()));
  }
  return cases;
}

}  // namespace hone::verify
