// A softmax family for the CPU whose configs give a wrong result, crash or hang.

#ifndef HONE_TESTS_SERVER_ENGINE_WRONG_FAMILY_H_
#define HONE_TESTS_SERVER_ENGINE_WRONG_FAMILY_H_

#include <unistd.h>

#include <cstdlib>
#include <memory>

#include "kernels/core/catalog.h"
#include "kernels/softmax/softmax.h"

namespace hone {

// It supports one width alone, so that no other test's search meets it.
class WrongFamily : public Family {
 public:
  static constexpr int kWidth = 77;

  WrongFamily() : Family("wrong", Backend::kCpu) {}
  std::string Digest() const override { return "1"; }

  absl::Status Supports(const Problem& problem, const DeviceInfo&) const override {
    return SoftmaxOf(problem).width == kWidth ? absl::OkStatus()
                                              : absl::InvalidArgumentError("another width");
  }
  Space SpaceFor(const Problem&, const DeviceInfo&) const override {
    return Space(name()).Parameter("crash", {0, 1, 2});
  }
  std::vector<Config> Suggest(const Problem&, const DeviceInfo&) const override {
    return {Config(name(), {{"crash", 0}})};
  }

  absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const Problem&, const Config& config,
                                                 Device&) const override {
    while (config["crash"] == 2) pause();
    if (config["crash"]) std::_Exit(1);
    return std::make_unique<WritesNothing>();
  }

 private:
  struct WritesNothing : Plan {
    absl::StatusOr<double> RunAll(absl::Span<const Operands>) override { return 1.0; }
  };
};

inline void RegisterWrongFamily() {
  if (FindFamily(**FindOperator("softmax"), "wrong")) return;
  RegisterFamily("softmax", {std::make_shared<WrongFamily>()}, /*row=*/SIZE_MAX);
}

}  // namespace hone

#endif  // HONE_TESTS_SERVER_ENGINE_WRONG_FAMILY_H_
