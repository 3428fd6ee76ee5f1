// An operator's declaration. The command line, sweep files, the wire, KServe, the report and Python
// know an operator by this alone. docs/architecture.md shows how to add one.

#ifndef HONE_KERNELS_CORE_OPERATOR_H_
#define HONE_KERNELS_CORE_OPERATOR_H_

#include <any>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "kernels/core/device.h"
#include "kernels/core/tensor_spec.h"
#include "kernels/core/verify/case.h"
#include "kernels/core/verify/expected.h"

namespace hone {

class Config;
class Family;
class Problem;
class ProblemSpec;

using AttributeValue =
    std::variant<std::monostate, bool, int64_t, double, std::string, Shape, DType>;

// A named value that is part of a problem: an option, a column of a sweep file, a keyword.
struct Attribute {
  enum Type { kFlag = 1, kInteger, kReal, kText, kShape, kDType };  // as in AttributeValue

  std::string name;  // such as "transpose-a"
  Type type = kFlag;
  std::string help;
  AttributeValue default_value;  // a flag's is false
};

// Among an operand's dtypes, the one that the problem computes in.
inline constexpr std::optional<DType> kProblemDType;

struct Operand {
  std::string name;
  std::string help;
  bool optional = false;                                       // those that are come last
  std::vector<std::optional<DType>> dtypes = {kProblemDType};  // the default first
  bool may_be_constant = false;
  bool may_be_strided = false;

  // An optional operand that gives integers a meaning. Only with that one does data take the dtypes
  // after the first. They are codes that a plan packs, so their dtype is no part of the key.
  std::string coded_by;

  // The attributes that describe it, which RegisterOperator names and declares: NAME-shape, or
  // `shape` for an only operand; NAME-dtype, NAME-strides and constant-NAME where they apply.
  std::string shape_attribute, dtype_attribute, strides_attribute, constant_attribute;
};

// A row of an operator's table of families. It applies if `when` is empty or holds.
struct FamilyRule {
  std::shared_ptr<const Family> family;
  std::function<bool(const Problem&, const DeviceInfo&)> when;
};

// What a problem has when its code is a user's. Any config of it may be wrong or may crash, on any
// data, so it runs in workers alone.
struct UserCode {
  std::vector<FamilyRule> families;  // none if the problem is stored, and its source is not at hand
  std::vector<TensorSpec> arrays;    // all that it works on, given or not
  int file = -1;                     // for a worker to map; open for as long as the problem lives
  bool was_sent = false;             // by a caller, so it is not among the kernels that are served

  std::string checked_against;  // completes "results are checked against …"
  bool needs_baseline = false;  // some are checked against the default config's
  bool has_expected = false;    // some against the caller's, which earlier trials did not have

  // Its own budget. The last is a share of its configs.
  std::optional<int64_t> trials;
  std::optional<double> seconds, fraction;
};

// What an operator works out from its attributes and inputs.
struct Definition {
  std::vector<TensorSpec> outputs;  // Operator::results names them, if it has any

  // The cache key: words for what changes the code, beyond what Operand declares, and the sizes.
  // Keys are stored in caches, so their spelling never changes.
  std::vector<std::string> key_words;
  std::vector<int64_t> key_sizes;

  double flops = 0;         // multiplies and adds in one call
  double exponentials = 0;  // and other such functions
  std::any form;            // whatever its families want to know, for Problem::form
  std::string variant;      // of the operator; only families with the same Family::variant run it

  int64_t bytes_packed_away =
      0;                 // of its constants, which a call does not read once they are packed
  bool is_cold = false;  // in real use no cache holds its constants, so none may in a trial

  std::optional<UserCode> user;
  std::vector<TensorSpec> inputs;  // if it declares no operands: one for each ProblemSpec::given
};

struct Operator {
  std::string name;
  std::string summary;
  std::string example_shape;            // for help, if it has the attribute `shape`
  std::vector<std::string> size_names;  // of that shape's sizes, as columns of a sweep file
  std::vector<DType> dtypes;            // that it computes in; the default first
  std::string subject;                  // an attribute that may follow its name as a bare word
  std::vector<Operand> operands;        // none if they depend on that, and so with the results
  std::vector<std::string> results;
  std::vector<std::optional<DType>> result_dtypes;  // for KServe's metadata, if any is fixed

  // Attributes such as MxNxK that are short for the required operands' shapes. `expand`
  // sets those shapes from them, and `abbreviate` does the reverse where it can.
  std::vector<Attribute> shorthands;
  std::function<absl::Status(ProblemSpec&)> expand;
  std::function<void(ProblemSpec&)> abbreviate;

  // Its own. RegisterOperator adds the shorthands, `dtype`, and the operands' attributes.
  std::vector<Attribute> attributes;

  // Checks a problem, whose inputs' shapes have passed CheckShape. It may respell attributes, and
  // set the inputs' values, dtypes and constancy. An error about one attribute opens with it:
  // "NAME: --axis is …".
  std::function<absl::StatusOr<Definition>(ProblemSpec&, absl::Span<TensorSpec> inputs)> define;

  // Each element of each result in float64, with the error that it may have.
  std::function<std::vector<std::vector<Expected>>(const Problem&, absl::Span<const Bytes> inputs)>
      reference;

  // What the tuner checks each candidate on. By default, random inputs against `reference`.
  std::function<absl::StatusOr<std::vector<verify::Case>>(const Problem&, Device&,
                                                          std::mt19937_64&)>
      cases = verify::RandomCases;

  // How much each of the key's sizes counts towards the distance between two problems; 1 by
  // default. A config is not lent to a problem that is far away in any size that counts for more.
  std::vector<double> size_weights;

  // The other keys' sizes that a search of the cache by this problem's shape alone should find.
  std::function<std::vector<std::vector<int64_t>>(const Problem&)> other_sizes;

  // In place of Family::Emit, where the config is all that it takes.
  std::function<std::map<std::string, std::string>(const Config&)> emit;

  // An untuned problem is served by the first family that supports it and whose rule applies, and
  // a search starts with them in that order. Each family has one row that always applies.
  std::vector<FamilyRule> families;
};

// The built-in operators, then those that were registered. They are never destroyed.
const std::deque<Operator>& AllOperators();

// INVALID_ARGUMENT lists the operators.
absl::StatusOr<const Operator*> FindOperator(absl::string_view name);

// Call these before other threads start. A family's rule goes in at `row`.
const Operator& RegisterOperator(Operator op);
void RegisterFamily(absl::string_view op, FamilyRule rule, size_t row);

// Defined in kernels/operators.cc.
std::vector<Operator> BuiltInOperators();

}  // namespace hone

#endif  // HONE_KERNELS_CORE_OPERATOR_H_
