#include "kernels/matmul/activation.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "kernels/core/number.h"

namespace hone {
namespace {

struct Signature {
  absl::string_view name;
  int required = 0;
  int optional = 0;

  int most() const { return required + optional; }
  std::string Usage() const {
    constexpr absl::string_view kRequired[] = {"", ":a", ":a,b"};
    constexpr absl::string_view kOptional[] = {"", "[:a]", "[:a[,b]]"};
    return absl::StrCat(name, kRequired[required], kOptional[optional]);
  }
};

constexpr Signature kSignatures[Activation::kKinds] = {
    {"identity"},
    {"abs"},
    {"square"},
    {"sqrt"},
    {"linear", 2},
    {"relu"},
    {"bounded_relu", 1},
    {"lu_bounded_relu", 2},
    {"leaky_relu", 1},
    {"soft_relu"},
    {"elu", 1},
    {"logistic"},
    {"tanh", 0, 2},
    {"hard_swish"},
    {"gelu"},
    {"swish", 0, 1},
};

}  // namespace

absl::StatusOr<Activation> Activation::Parse(absl::string_view text) {
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(text, absl::MaxSplits(':', 1));
  const Signature* signature = std::ranges::find(kSignatures, parts.first, &Signature::name);
  if (signature == std::end(kSignatures)) {
    return InvalidArgument(
        "unknown activation '", parts.first, "'; choose from ",
        absl::StrJoin(kSignatures, ", ",
                      [](std::string* out, const Signature& s) { out->append(s.Usage()); }));
  }
  std::vector<absl::string_view> numbers;
  if (!parts.second.empty()) numbers = absl::StrSplit(parts.second, ',');

  Activation activation{.kind = static_cast<Kind>(signature - kSignatures)};
  bool fits =
      std::ssize(numbers) >= signature->required && std::ssize(numbers) <= signature->most();
  for (size_t i = 0; fits && i < numbers.size(); ++i) {
    double& value = i == 0 ? activation.a : activation.b;
    fits = absl::SimpleAtod(numbers[i], &value);
    if (fits) HONE_RETURN_IF_ERROR(CheckFinite(absl::StrCat("a number in '", text, "'"), value));
  }
  if (!fits) return InvalidArgument("activation '", text, "' must be written ", signature->Usage());
  return activation;
}

absl::string_view Activation::name() const { return kSignatures[kind].name; }

std::string Activation::ToString() const {
  std::string text(name());
  if (kSignatures[kind].most() > 0) absl::StrAppend(&text, ":", FormatNumber(a));
  if (kSignatures[kind].most() > 1) absl::StrAppend(&text, ",", FormatNumber(b));
  return text;
}

double Activation::operator()(double x) const {
  if (std::isnan(x)) return x;
  switch (kind) {
    case kIdentity:
      break;
    case kAbs:
      return std::abs(x);
    case kSquare:
      return x * x;
    case kSqrt:
      return std::sqrt(x);
    case kLinear:
      return a * x + b;
    case kRelu:
      return std::max(0.0, x);
    case kBoundedRelu:
      return std::min(a, std::max(0.0, x));
    case kLuBoundedRelu:
      return std::min(a, std::max(b, x));
    case kLeakyRelu:
      return x > 0 ? x : a * x;
    case kSoftRelu:
      return std::max(0.0, x) + std::log1p(std::exp(-std::abs(x)));
    case kElu:
      return x >= 0 ? x : a * std::expm1(x);
    case kLogistic:
      return 1 / (1 + std::exp(-x));
    case kTanh:
      return a * std::tanh(b * x);
    case kHardSwish:
      return x * std::clamp(x + 3, 0.0, 6.0) / 6;
    case kGelu:
      return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case kSwish:
      return x / (1 + std::exp(-a * x));
  }
  return x;
}

}  // namespace hone
