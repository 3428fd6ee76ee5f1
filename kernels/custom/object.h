// The values of Python that a T1 file's expressions can have.

#ifndef HONE_KERNELS_CUSTOM_OBJECT_H_
#define HONE_KERNELS_CUSTOM_OBJECT_H_

#include <concepts>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace hone::custom {

// Its size is at most 2^64, so a long double holds it exactly.
__extension__ using Integer = __int128;

// A bool is an integer, and a tuple or a range is a list. It never changes, and is cheap to copy.
class Object {
 public:
  using List = std::vector<Object>;

  Object() = default;
  explicit Object(Integer whole) : value_(whole) {}
  explicit Object(std::integral auto whole) : value_(Integer{whole}) {}
  explicit Object(double real) : value_(real) {}
  explicit Object(std::string text) : value_(std::make_shared<std::string>(std::move(text))) {}
  explicit Object(List items) : value_(std::make_shared<List>(std::move(items))) {}

  // Each is null if it is of another type.
  const Integer* whole() const { return std::get_if<Integer>(&value_); }
  const double* real() const { return std::get_if<double>(&value_); }
  const std::string* text() const { return Shared<std::string>(); }
  const List* list() const { return Shared<List>(); }

  std::optional<long double> number() const {
    if (whole()) return *whole();
    return real() ? std::optional<long double>(*real()) : std::nullopt;
  }

  bool is_true() const {
    if (whole()) return *whole() != 0;
    return real() ? *real() != 0 : text() ? !text()->empty() : !list()->empty();
  }

 private:
  template <typename T>
  const T* Shared() const {
    const auto* shared = std::get_if<std::shared_ptr<T>>(&value_);
    return shared ? shared->get() : nullptr;
  }

  std::variant<Integer, double, std::shared_ptr<std::string>, std::shared_ptr<List>> value_;
};

}  // namespace hone::custom

#endif  // HONE_KERNELS_CUSTOM_OBJECT_H_
