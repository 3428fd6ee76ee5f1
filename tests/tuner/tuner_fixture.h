// A scratch cache and lease, and tuners whose worker has the injected families.

#ifndef HONE_TESTS_TUNER_TUNER_FIXTURE_H_
#define HONE_TESTS_TUNER_TUNER_FIXTURE_H_

#include <gtest/gtest.h>

#include <cstdlib>
#include <memory>
#include <vector>

#include "db/store.h"
#include "kernels/core/problem_text.h"
#include "tests/db/scratch.h"
#include "tests/tuner/injected_families.h"
#include "tuner/cache_keys.h"
#include "tuner/tuner.h"

namespace hone {

class TunerFixture : public testing::Test {
 protected:
  TunerFixture() {
    [[maybe_unused]] static const bool registered = (RegisterInjectedFamilies(), true);
    setenv("HONE_TEST_TRAP", (folder_ / "trap").c_str(), /*overwrite=*/1);
    unsetenv("HONE_TEST_DIGEST");
    unsetenv("HONE_TEST_JITTER");
  }

  static Config Parsed(absl::string_view text) { return Must(Config::Parse(text)); }
  static Budget Scripted(int64_t trials) { return {.trials = trials, .families = {"scripted"}}; }

  absl::StatusOr<TuneResult> Tune(const TuneOptions& options) {
    return Tuner(device_, options_).Tune(problem_, *store_, options);
  }
  std::vector<db::Trial> Trials() { return Must(store_->Trials(SubjectOf(problem_, device_).key)); }

  // The configs that a tuning tries, in order.
  std::vector<std::string> Tried(const Budget& budget) {
    std::vector<std::string> tried;
    Must(Tune({.budget = budget,
               .progress = [&](auto& now) { tried.push_back(now.config.ToString()); }}));
    return tried;
  }

  ScratchFolder folder_;
  std::unique_ptr<db::Store> store_ = Must(db::Store::Open(folder_ / "cache.db"));
  DeviceInfo device_ = Must(OpenDevice("cpu", {}))->info();
  Problem problem_ = Must(ParseProblem("softmax --shape 16x200 --log"));
  TunerOptions options_{.worker_program = DefaultWorkerProgram().replace_filename("test_worker"),
                        .lease_directory = folder_ / "leases",
                        .ignore_noise = true,
                        .run_timeout_seconds = 0.4};
};

}  // namespace hone

#endif  // HONE_TESTS_TUNER_TUNER_FIXTURE_H_
