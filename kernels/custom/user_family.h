// The one family of a user's kernel.

#ifndef HONE_KERNELS_CUSTOM_USER_FAMILY_H_
#define HONE_KERNELS_CUSTOM_USER_FAMILY_H_

#include <map>
#include <memory>
#include <mutex>

#include "kernels/backends/gpu/recipe.h"
#include "kernels/core/family.h"
#include "kernels/custom/instance.h"

namespace hone::custom {

// It belongs to one problem. Its plans take each of the instance's arrays, in order, as an output.
class UserFamily final : public Family {
 public:
  explicit UserFamily(std::shared_ptr<const Instance> instance);

  std::string Digest() const override { return instance_->kernel->digest; }
  absl::Status Supports(const Problem& problem, const DeviceInfo& device) const override;
  Space SpaceFor(const Problem& problem, const DeviceInfo& device) const override;
  std::vector<Config> Suggest(const Problem& problem, const DeviceInfo& device) const override;
  std::vector<Config> Fallbacks(const DeviceInfo& device) const override;
  absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const Problem& problem, const Config& config,
                                                 Device& device) const override;

  absl::StatusOr<gpu::Recipe> RecipeFor(const Config& config) const;
  const Instance& instance() const { return *instance_; }

 private:
  Space SpaceOn(const DeviceInfo& device) const;

  // The default and then its fallbacks; none if no config is valid.
  const std::vector<Config>& DefaultsOn(const DeviceInfo& device) const;

  const std::shared_ptr<const Instance> instance_;
  mutable std::mutex mutex_;
  mutable std::map<int64_t, std::vector<Config>> defaults_;  // by the largest work group
};

// A line that defines each parameter's macro.
std::string MacrosOf(const Config& config);

}  // namespace hone::custom

#endif  // HONE_KERNELS_CUSTOM_USER_FAMILY_H_
