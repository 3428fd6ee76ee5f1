#include "tests/server/engine/fixture.h"

#include "absl/time/clock.h"
#include "base/status.h"
#include "kernels/core/catalog.h"
#include "kernels/core/problem_text.h"
#include "tests/server/engine/wrong_family.h"
#include "tests/tuner/injected_families.h"
#include "tuner/cache_keys.h"

namespace hone {

Problem Parse(absl::string_view text) { return Must(ParseProblem(text)); }

bool Eventually(const std::function<bool()>& holds) {
  for (int attempt = 0; attempt < 6000; ++attempt) {
    if (holds()) return true;
    absl::SleepFor(absl::Milliseconds(10));
  }
  return false;
}

EngineTest::EngineTest() {
  RegisterWrongFamily();
  [[maybe_unused]] static const bool registered = (RegisterInjectedFamilies(), true);
  options_.tuner.ignore_noise = true;
  options_.tuner.worker_program.replace_filename("engine_test_worker");
  options_.cache_file = folder_ / "cache.db";
  options_.tuner.lease_directory = folder_ / "leases";
}

Engine& EngineTest::engine() {
  if (!engine_) engine_ = Must(Engine::Open(options_));
  return *engine_;
}

db::Store& EngineTest::store() {
  if (!store_) store_ = Must(db::Store::Open(folder_ / "cache.db"));
  return *store_;
}

absl::StatusOr<Served> EngineTest::Serve(absl::string_view text, const Request& request) {
  const Problem problem = Parse(text);
  std::mt19937_64 random(1);
  const std::vector<Bytes> inputs = RandomInputs(problem, random);
  const std::vector<absl::Span<const std::byte>> spans(inputs.begin(), inputs.end());
  Bytes output;
  HONE_ASSIGN_OR_RETURN(Served served,
                        engine().Execute(problem, request, spans, [&](int64_t bytes) {
                          output.resize(bytes);
                          return output.data();
                        }));
  HONE_RETURN_IF_ERROR(
      Compare(problem.dtype(), problem.op().reference(problem, inputs)[0], output));
  return served;
}

Tuned EngineTest::Tune(absl::string_view problem, int trials) {
  return Must(engine().Tune(Parse(problem), "cpu",
                            {.budget = {.effort = Effort::kRapid, .trials = trials}}));
}

std::string EngineTest::OtherConfig(absl::string_view text, int which) {
  const Problem problem = Parse(text);
  const Config usual = DefaultConfig(problem, InfoOf("cpu"));
  std::string found;
  FindFamily(problem.op(), usual.family())
      ->SpaceFor(problem, InfoOf("cpu"))
      .ForEach([&](const Config& config) {
        found = config.ToString();
        return config == usual || which-- > 0;
      });
  return found;
}

std::string EngineTest::Plant(absl::string_view problem, Made made) {
  if (made.config.empty()) made.config = OtherConfig(problem);
  const DeviceInfo device = InfoOf(made.device);
  db::Subject subject = SubjectOf(Parse(problem), device);
  if (made.by_first_release) subject.key.model = device.ReleasedModel();
  db::Stamp stamp = StampOf(Parse(problem), Must(Config::Parse(made.config)), device);
  if (!made.driver.empty()) stamp.driver = made.driver;
  Must(store().Record(subject, {.config = made.config,
                                .stamp = stamp,
                                .kernel_us = made.kernel_us,
                                .imported = !made.ran_here}));
  Must(store().Conclude(subject,
                        {.config = made.config,
                         .stamp = stamp,
                         .kernel_us = made.kernel_us,
                         .default_us = 20,
                         .budget = Budget().ToString(),
                         .noisy = made.noisy},
                        CurrentOn(device, Parse(problem))));
  // Explain always looks at the cache afresh.
  Must(engine().Explain(Parse(problem), {}));
  return made.config;
}

std::vector<db::Trial> EngineTest::TrialsOf(absl::string_view problem, db::Purpose purpose) {
  std::vector<db::Trial> trials =
      Must(store().Trials(SubjectOf(Parse(problem), InfoOf("cpu")).key));
  std::erase_if(trials, [&](const db::Trial& trial) { return trial.purpose != purpose; });
  return trials;
}

DeviceInfo EngineTest::InfoOf(absl::string_view id) {
  for (const DeviceInfo& device : engine().devices()) {
    if (device.id == id) return device;
  }
  throw std::runtime_error("no such device");
}

}  // namespace hone
