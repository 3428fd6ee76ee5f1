// An operator call without its data.

#ifndef HONE_KERNELS_CORE_PROBLEM_H_
#define HONE_KERNELS_CORE_PROBLEM_H_

#include <any>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/core/operator.h"

namespace hone {

// A problem as it is stated: an operator, and values for some of its attributes.
class ProblemSpec {
 public:
  explicit ProblemSpec(const Operator& op) : op_(&op), values_(op.attributes.size()) {}

  const Operator& op() const { return *op_; }

  // An attribute's value, else its default. With neither, Find gives null and Get is a bug.
  template <typename T>
  const T* Find(absl::string_view name) const {
    return std::get_if<T>(&ValueOf(name));
  }
  template <typename T>
  const T& Get(absl::string_view name) const {
    return std::get<T>(ValueOf(name));
  }
  const AttributeValue& ValueOf(absl::string_view name) const;
  bool IsSet(absl::string_view name) const;

  // The operator has that attribute, and it is of the value's type. An empty value unsets it.
  ProblemSpec& Set(absl::string_view name, AttributeValue value);

  // The names and shapes of a call's tensors, if the operator declares no operands. They are no
  // part of the problem's text.
  std::vector<TensorSpec> given;

  // It comes from a cache, which holds no source, so it is valid without a user's code.
  bool stored = false;

 private:
  friend class Problem;
  size_t IndexOf(absl::string_view name) const;

  const Operator* op_;
  std::vector<AttributeValue> values_;
};

// What a tuned config belongs to. Problems with equal keys have the same space and run the same
// code.
struct ProblemKey {
  std::string ToString() const;
  bool operator==(const ProblemKey&) const = default;

  // The operator, the dtype and what else changes the code, as words: "NAME f16 log".
  std::string kind;
  std::vector<int64_t> sizes;  // comparable within one kind
};

// A valid problem. It never changes, and is cheap to copy.
class Problem {
 public:
  // INVALID_ARGUMENT names the attribute or shape at fault. No size of a Problem overflows.
  static absl::StatusOr<Problem> Create(ProblemSpec spec);

  const Operator& op() const { return spec().op(); }
  const ProblemSpec& spec() const { return data_->spec; }  // with no shorthand
  DType dtype() const { return data_->dtype; }

  // The operands that it has, and its results, each in the operator's order.
  const std::vector<TensorSpec>& inputs() const { return data_->inputs; }
  const std::vector<TensorSpec>& outputs() const { return data_->definition.outputs; }

  const UserCode* user() const {
    return data_->definition.user ? &*data_->definition.user : nullptr;
  }
  const std::vector<FamilyRule>& families() const {
    return user() ? user()->families : op().families;
  }

  // Definition::form, or null if that is of another type.
  template <typename Form>
  const Form* form() const {
    return std::any_cast<Form>(&data_->definition.form);
  }

  const std::string& variant() const { return data_->definition.variant; }
  bool is_cold() const { return data_->definition.is_cold; }

  // Empty results need no kernel and no tuning.
  bool empty() const { return data_->empty; }

  // The least work of one call, with each tensor moved once.
  int64_t bytes_moved() const { return data_->bytes_moved; }
  double flops() const { return data_->definition.flops; }
  double exponentials() const { return data_->definition.exponentials; }

  const ProblemKey& key() const { return data_->key; }

  // Bytes that differ between any two problems. Not for storing.
  const std::string& identity() const { return data_->identity; }

 private:
  struct Data {
    ProblemSpec spec;
    DType dtype = DType::kF32;
    std::vector<TensorSpec> inputs;
    Definition definition;
    bool empty = true;
    int64_t bytes_moved = 0;
    ProblemKey key;
    std::string identity;
  };

  explicit Problem(std::shared_ptr<const Data> data) : data_(std::move(data)) {}

  std::shared_ptr<const Data> data_;
};

// INVALID_ARGUMENT that remembers which attribute caused it.
absl::Status Blame(absl::string_view attribute, absl::string_view message);

// The attribute whose value caused an error in stating a problem, if one alone did.
std::optional<std::string> AttributeAtFault(const absl::Status& status);

}  // namespace hone

#endif  // HONE_KERNELS_CORE_PROBLEM_H_
