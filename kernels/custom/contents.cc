#include "kernels/custom/contents.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "kernels/core/verify/expected.h"

namespace hone::custom {
namespace {

bool IsSigned(DType dtype) { return FactsOf(dtype).storage[0] == 'i'; }

template <typename T>
T Unaligned(const void* place) {
  T value;
  std::memcpy(&value, place, sizeof value);
  return value;
}

// Exact for every dtype.
long double Load(DType dtype, const void* data, int64_t index) {
  const int size = SizeOf(dtype);
  const void* const place = static_cast<const char*>(data) + index * size;
  if (dtype == DType::kF32) return Unaligned<float>(place);
  if (dtype == DType::kF64) return Unaligned<double>(place);
  uint64_t bits = 0;
  std::memcpy(&bits, place, size);
  if (IsFloat(dtype)) return LoadElement(dtype, &bits, 0);
  if (!IsSigned(dtype)) return bits;
  return static_cast<int64_t>(bits << (64 - 8 * size)) >> (64 - 8 * size);
}

// False if an integer type cannot hold the value.
bool Store(DType dtype, long double value, Bytes& data, int64_t index) {
  const int size = SizeOf(dtype);
  if (dtype == DType::kF64) {
    const auto real = static_cast<double>(value);
    return std::memcpy(&data[index * size], &real, size), true;
  }
  if (IsFloat(dtype))
    return StoreElement(dtype, static_cast<double>(value), data.data(), index), true;
  const Integer end = dtype == DType::kBool ? 2 : Integer{1} << (8 * size - IsSigned(dtype));
  const Integer whole = std::abs(value) < 0x1p64 ? static_cast<Integer>(value) : end;
  std::memcpy(&data[index * size], &whole, size);
  return whole == value && whole < end && whole >= (IsSigned(dtype) ? -end : 0);
}

absl::StatusOr<long double> NumberIn(const absl::StatusOr<Object>& value,
                                     const Expression& source) {
  if (!value.ok()) return value.status();
  if (value->number()) return *value->number();
  return InvalidArgument("'", source.excerpt(), "' is not a number");
}

// The first `wanted` of `count` elements.
absl::StatusOr<Bytes> Produce(const Instance& instance, DType dtype, const Fill& fill,
                              int64_t count, int64_t wanted, const Config* config) {
  const Bundle::Piece& data = fill.data;
  if (fill.kind == Fill::kData && std::ssize(data.bytes) != count * SizeOf(data.dtype)) {
    return InvalidArgument("it has ", count, " elements, and its file has ",
                           1.0 * data.bytes.size() / SizeOf(data.dtype));
  }
  Bytes bytes(wanted * SizeOf(dtype));
  if (fill.kind == Fill::kData && data.dtype == dtype) {
    std::copy_n(reinterpret_cast<const std::byte*>(data.bytes.data()), bytes.size(), bytes.data());
    return bytes;
  }
  long double value = 0;
  if (fill.kind <= Fill::kRandom) {
    HONE_ASSIGN_OR_RETURN(value, NumberIn(instance.Evaluate(fill.value, config), fill.value));
  }
  const long double bound = value != 0              ? value
                            : IsFloat(dtype)        ? 1
                            : dtype == DType::kBool ? 2
                                                    : 100;
  std::mt19937_64 random(fill.seed);
  for (int64_t i = 0; i < wanted; ++i) {
    if (fill.kind == Fill::kData) {
      value = Load(data.dtype, data.bytes.data(), i);
    } else if (fill.kind == Fill::kRandom) {
      value = bound * 0x1p-53 * static_cast<int64_t>(random() >> 11);
    } else if (fill.kind == Fill::kGenerator) {
      const auto lookup = [&](size_t name) {
        return name > instance.kernel->parameters.size() ? Object(i)
                                                         : instance.Lookup(name, nullptr);
      };
      HONE_ASSIGN_OR_RETURN(
          value, NumberIn(fill.value.Evaluate(lookup, Expression::kFewSteps), fill.value));
    }
    const bool is_cut =
        !IsFloat(dtype) && (fill.kind == Fill::kRandom || fill.kind == Fill::kGenerator);
    if (!Store(dtype, is_cut ? std::trunc(value) : value, bytes, i))
      return InvalidArgument(
          absl::StrFormat("%.20Lg is no value of %s", value, FactsOf(dtype).storage));
  }
  return bytes;
}

absl::Status About(const Argument& argument, const absl::Status& status) {
  return status.ok() ? status : InvalidArgument(argument.name, ": ", status.message());
}

// The median size of those that are finite and not 0, from a sample.
double TypicalSize(DType dtype, const Bytes& elements) {
  constexpr int64_t kSamples = 4099;
  const int64_t count = std::ssize(elements) / SizeOf(dtype);
  std::vector<double> sizes;
  for (int64_t i = 0; i < count; i += count / kSamples + 1) {
    const auto size = static_cast<double>(std::abs(Load(dtype, elements.data(), i)));
    if (size > 0 && std::isfinite(size)) sizes.push_back(size);
  }
  std::ranges::sort(sizes);
  return sizes.empty() ? 0 : sizes[(sizes.size() - 1) / 2];
}

// An error may be the first, and the second times the size of what is expected.
std::pair<double, double> Allowance(const Argument& argument, const Bytes& expected) {
  const auto [method, threshold] = argument.tolerance;
  if (method == Tolerance::kRelative) return {0, threshold};
  if (method != Tolerance::kByType) return {threshold, method == Tolerance::kAllClose ? 1e-5 : 0};
  // A sum's error follows the size of its terms, however small it comes out.
  const double share = argument.dtype == DType::kF64   ? 1e-10
                       : argument.dtype == DType::kF32 ? 1e-4
                                                       : 1e-2;
  return {share * TypicalSize(argument.dtype, expected), share};
}

}  // namespace

absl::StatusOr<Bytes> ContentsOf(const Instance& instance, const Argument& argument,
                                 const Fill& fill, int64_t count, const Config* config) {
  absl::StatusOr<Bytes> bytes = Produce(instance, argument.dtype, fill, count, count, config);
  HONE_RETURN_IF_ERROR(About(argument, bytes.status()));
  return bytes;
}

absl::Status CheckFill(const Instance& instance, const Argument& argument, const Fill& fill,
                       int64_t count, const Config* config) {
  const int64_t wanted = std::min<int64_t>(count, 1);
  return About(argument, Produce(instance, argument.dtype, fill, count, wanted, config).status());
}

absl::Status CompareContents(const Argument& argument, const Bytes& expected, const Bytes& got) {
  const DType dtype = argument.dtype;
  const auto [absolute, relative] = Allowance(argument, expected);
  const int64_t count = std::ssize(expected) / SizeOf(dtype);
  int64_t wrong = 0, first = 0;
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    const long double want = Load(dtype, expected.data(), i), have = Load(dtype, got.data(), i);
    if (want == have) continue;
    const auto value = static_cast<double>(want);
    const Expected near = {value, std::isfinite(value) ? absolute + relative * std::abs(value) : 0};
    if (!IsFloat(dtype) || !near.Accepts(static_cast<double>(have))) {
      if (wrong++ == 0) first = i;
    } else if (std::isfinite(value)) {
      sum += std::abs(value - static_cast<double>(have));
    }
  }
  if (wrong > 0) {
    return DataLoss(absl::StrFormat(
        "%d of the %d elements of %s differ; element %d is %.9Lg, and should be %.9Lg", wrong,
        count, argument.name, first, Load(dtype, got.data(), first),
        Load(dtype, expected.data(), first)));
  }
  if (argument.tolerance.method != Tolerance::kSum || sum <= absolute) return absl::OkStatus();
  return DataLoss("the errors of ", argument.name, " sum to ", sum, ", which is over ", absolute);
}

}  // namespace hone::custom
