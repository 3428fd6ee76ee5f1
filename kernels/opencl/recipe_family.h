// The base of every OpenCL family.

#ifndef HONE_KERNELS_OPENCL_RECIPE_FAMILY_H_
#define HONE_KERNELS_OPENCL_RECIPE_FAMILY_H_

#include <string>

#include "kernels/family.h"
#include "kernels/opencl/recipe.h"

namespace hone::opencl {

class RecipeFamily : public Family {
 public:
  // Both strings are literals.
  RecipeFamily(absl::string_view name, absl::string_view digest) : name_(name), digest_(digest) {}

  absl::string_view name() const final { return name_; }
  Backend backend() const final { return Backend::kOpenCl; }
  std::string Digest() const final { return std::string(digest_); }
  absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const Problem& problem, const Config& config,
                                                 Device& device) const final;
  absl::StatusOr<SourceFiles> Emit(const Problem& problem, const Config& config,
                                   const DeviceInfo& device) const final;

  virtual Recipe RecipeFor(const Problem& problem, const Config& config,
                           const DeviceInfo& device) const = 0;

 protected:
  // For Supports.
  static absl::Status Need(bool holds, absl::string_view reason);
  absl::Status NeedAConfig(const Problem& problem, const DeviceInfo& device,
                           absl::string_view reason) const;

 private:
  absl::string_view name_;
  absl::string_view digest_;
};

// low, 2 * low, … high.
std::vector<Value> PowersOfTwo(int64_t low, int64_t high);

// The least power of two that is at least `value`.
int64_t CeilPowerOfTwo(int64_t value);

}  // namespace hone::opencl

#endif  // HONE_KERNELS_OPENCL_RECIPE_FAMILY_H_
