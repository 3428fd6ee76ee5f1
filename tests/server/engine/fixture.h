// A real engine, with real workers, on a cache of its own.

#ifndef HONE_TESTS_SERVER_ENGINE_FIXTURE_H_
#define HONE_TESTS_SERVER_ENGINE_FIXTURE_H_

#include <functional>
#include <memory>
#include <string>

#include "db/store.h"
#include "server/engine/engine.h"
#include "tests/db/scratch.h"

namespace hone {

inline constexpr char kSoftmax[] = "softmax --shape 64x200";

Problem Parse(absl::string_view text);

// Whether `holds` becomes true within a minute.
bool Eventually(const std::function<bool()>& holds);

class EngineTest : public testing::Test {
 protected:
  EngineTest();

  // The first call opens it, with `options_`.
  Engine& engine();
  void Restart() { engine_.reset(); }

  // The same cache, as another process would see it.
  db::Store& store();

  // Runs the problem on random data, and checks the result against the reference.
  absl::StatusOr<Served> Serve(absl::string_view problem, const Request& request = kOnCpu);
  Origin OriginOf(absl::string_view problem) { return Must(Serve(problem)).choice.origin; }

  Tuned Tune(absl::string_view problem, int trials = 3);

  // A valid config for the CPU that is not the default.
  std::string OtherConfig(absl::string_view problem, int which = 0);

  // Writes the result of a tuning that never ran.
  struct Made {
    std::string config;     // empty for OtherConfig
    std::string driver;     // empty for today's
    bool ran_here = true;   // or else it was imported
    double kernel_us = 10;  // beside the default's 20
    std::string device = "cpu";
    bool noisy = false;
    bool by_first_release = false;  // under its name for the hardware
  };
  std::string Plant(absl::string_view problem, Made made);

  std::vector<db::Trial> TrialsOf(absl::string_view problem, db::Purpose purpose);
  DeviceInfo InfoOf(absl::string_view id);
  static EntryRef Ref(absl::string_view problem) {
    return {.problem = Parse(problem), .device = "cpu"};
  }

  static inline const Request kOnCpu = {.device = "cpu", .tune = TuneMode::kNever};

  ScratchFolder folder_;
  EngineOptions options_;

 private:
  std::unique_ptr<db::Store> store_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace hone

#endif  // HONE_TESTS_SERVER_ENGINE_FIXTURE_H_
