#include "tests/tuner/injected_families.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <utility>

#include "base/status.h"
#include "kernels/core/catalog.h"
#include "kernels/softmax/softmax.h"

namespace hone {
namespace {

std::string Variable(const char* name) { return std::getenv(name) ? std::getenv(name) : ""; }

// Gets the calls, the right plan and the number of earlier runs, and returns the time of one call.
using Script = std::function<absl::StatusOr<double>(absl::Span<const Operands>, Plan&, int)>;

class ScriptedPlan : public Plan {
 public:
  ScriptedPlan(std::unique_ptr<Plan> right, Script script)
      : right_(std::move(right)), script_(std::move(script)) {}

  absl::StatusOr<double> RunAll(absl::Span<const Operands> calls) override {
    HONE_ASSIGN_OR_RETURN(const double time, script_(calls, *right_, runs_++));
    return time * calls.size();
  }

 private:
  std::unique_ptr<Plan> right_;
  Script script_;
  int runs_ = 0;
};

class InjectedFamily : public Family {
 public:
  explicit InjectedFamily(const char* name) : Family(name, Backend::kCpu) {}
  std::string Digest() const override { return Variable("HONE_TEST_DIGEST"); }

  absl::Status Supports(const Problem& problem, const DeviceInfo&) const override {
    if (SoftmaxOf(problem).log) return absl::OkStatus();
    return absl::InvalidArgumentError("it takes log-softmax alone");
  }

 protected:
  static absl::StatusOr<std::unique_ptr<Plan>> Wrap(const Problem& problem, Device& device,
                                                    Script script) {
    const Family& rows = *FindFamily(problem.op(), "rows");
    HONE_ASSIGN_OR_RETURN(auto right,
                          rows.MakePlan(problem, Guesses(rows, problem, device.info())[0], device));
    return std::make_unique<ScriptedPlan>(std::move(right), std::move(script));
  }
};

bool FellIntoTrap() {
  const std::string trap = Variable("HONE_TEST_TRAP");
  if (!std::filesystem::exists(trap)) return false;
  std::ofstream(trap + ".new") << getpid();
  std::filesystem::rename(trap + ".new", trap + ".pid");
  while (std::filesystem::exists(trap)) usleep(500);
  return true;
}

class Scripted : public InjectedFamily {
 public:
  Scripted() : InjectedFamily("scripted") {}

  Space SpaceFor(const Problem&, const DeviceInfo&) const override {
    const std::vector<Value> digits = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
    return Space(name()).Parameter("x", digits).Parameter("y", digits);
  }
  std::vector<Config> Suggest(const Problem&, const DeviceInfo&) const override {
    return {Config(name(), {{"x", 0}, {"y", 0}})};
  }
  absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const Problem& problem, const Config& config,
                                                 Device& device) const override {
    const double time = ScriptedMicroseconds(config["x"], config["y"]);
    return Wrap(problem, device,
                [time](auto calls, Plan& right, int runs) -> absl::StatusOr<double> {
                  HONE_RETURN_IF_ERROR(right.Run(calls[0]).status());
                  if (!Variable("HONE_TEST_JITTER").empty()) return time * (1 + runs % 3 * 0.3);
                  return runs > 0 && FellIntoTrap() ? time / 2 : time;
                });
  }
};

class Faulty : public InjectedFamily {
 public:
  Faulty() : InjectedFamily("faulty") {}

  Space SpaceFor(const Problem&, const DeviceInfo&) const override {
    return Space(name()).Parameter(
        "fault", {"crash", "hang", "wrong", "partial", "overrun", "scribble", "no_build",
                  "no_launch", "fickle", "none"});
  }
  std::vector<Config> Suggest(const Problem&, const DeviceInfo&) const override {
    return {Config(name(), {{"fault", "crash"}})};
  }
  absl::StatusOr<std::unique_ptr<Plan>> MakePlan(const Problem& problem, const Config& config,
                                                 Device& device) const override {
    const std::string fault = config.word("fault");
    if (fault == "no_build") return absl::InternalError("syntax error near \xFF");
    return Wrap(problem, device, std::bind_front(Misbehave, fault));
  }

  static absl::StatusOr<double> Misbehave(const std::string& fault,
                                          absl::Span<const Operands> calls, Plan& right, int runs) {
    if (fault == "crash") std::abort();
    while (fault == "hang") pause();
    if (fault == "no_launch") return absl::InternalError("out of registers");

    auto* const output = reinterpret_cast<float*>(calls[0].outputs[0]->host_data());
    float& last = output[calls[0].outputs[0]->size() / sizeof(float) - 1];
    const float before = last;
    HONE_RETURN_IF_ERROR(right.Run(calls[0]).status());
    if (fault == "wrong" || (fault == "fickle" && runs > 0)) last = 1;
    if (fault == "partial") last = before;
    if (fault == "overrun") (&last)[1] = 0;
    if (fault == "scribble") calls[0].inputs[0]->host_data()[0] ^= std::byte{1};
    return fault == "none" ? 50 : 10;
  }
};

}  // namespace

void RegisterInjectedFamilies() {
  RegisterFamily("softmax", {std::make_shared<Scripted>()}, 0);
  RegisterFamily("softmax", {std::make_shared<Faulty>()}, 1);
}

double ScriptedMicroseconds(int x, int y) {
  return 100 + 5 * (x - 7) * (x - 7) + 5 * (y - 3) * (y - 4) + (y == 4 ? 0.5 : 0);
}

}  // namespace hone
