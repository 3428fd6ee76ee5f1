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

struct Inputs {
  double x, a, b;
};

struct Signature {
  absl::string_view name;
  double (*formula)(Inputs) = nullptr;
  int required = 0;
  int optional = 0;

  int most() const { return required + optional; }
  std::string Usage() const {
    constexpr absl::string_view kRequired[] = {"", ":a", ":a,b"};
    constexpr absl::string_view kOptional[] = {"", "[:a]", "[:a[,b]]"};
    return absl::StrCat(name, kRequired[required], kOptional[optional]);
  }
};

// In the order of Activation::Kind.
constexpr Signature kSignatures[Activation::kKinds] = {
    {"identity", [](Inputs in) { return in.x; }},
    {"abs", [](Inputs in) { return std::abs(in.x); }},
    {"square", [](Inputs in) { return in.x * in.x; }},
    {"sqrt", [](Inputs in) { return std::sqrt(in.x); }},
    {"linear", [](Inputs in) { return in.a * in.x + in.b; }, 2},
    {"relu", [](Inputs in) { return std::max(0.0, in.x); }},
    {"bounded_relu", [](Inputs in) { return std::min(in.a, std::max(0.0, in.x)); }, 1},
    {"lu_bounded_relu", [](Inputs in) { return std::min(in.a, std::max(in.b, in.x)); }, 2},
    {"leaky_relu", [](Inputs in) { return in.x > 0 ? in.x : in.a * in.x; }, 1},
    {"soft_relu",
     [](Inputs in) { return std::max(0.0, in.x) + std::log1p(std::exp(-std::abs(in.x))); }},
    {"elu", [](Inputs in) { return in.x >= 0 ? in.x : in.a * std::expm1(in.x); }, 1},
    {"logistic", [](Inputs in) { return 1 / (1 + std::exp(-in.x)); }},
    {"tanh", [](Inputs in) { return in.a * std::tanh(in.b * in.x); }, 0, 2},
    {"hard_swish", [](Inputs in) { return in.x * std::clamp(in.x + 3, 0.0, 6.0) / 6; }},
    {"gelu", [](Inputs in) { return in.x / 2 * std::erfc(-in.x / std::numbers::sqrt2); }},
    {"swish", [](Inputs in) { return in.x / (1 + std::exp(-in.a * in.x)); }, 0, 1},
    {"gelu_tanh",
     [](Inputs in) {
       const double inner = std::sqrt(2 / std::numbers::pi) * (in.x + 0.044715 * std::pow(in.x, 3));
       return in.x / (1 + std::exp(-2 * inner));
     }},
};

// As PyTorch names them.
constexpr std::pair<absl::string_view, absl::string_view> kOtherNames[] = {
    {"silu", "swish"},
    {"sigmoid", "logistic"},
    {"softplus", "soft_relu"},
    {"hardswish", "hard_swish"},
    {"relu6", "bounded_relu:6"}};

}  // namespace

absl::StatusOr<Activation> Activation::Parse(absl::string_view text) {
  for (const auto& [other, own] : kOtherNames) {
    if (text == other) text = own;
  }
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
  return std::isnan(x) ? x : kSignatures[kind].formula({x, a, b});
}

}  // namespace hone
