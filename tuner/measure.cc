#include "tuner/measure.h"

#include <algorithm>
#include <random>

#include "base/status.h"
#include "tuner/noise.h"
#include "tuner/statistics.h"

namespace hone {
namespace {

constexpr size_t kLeastRounds = 3;

bool Slower(const Finalist* a, const Finalist* b) { return Median(a->times) > Median(b->times); }

// Returns a finalist's fault as an error, after noting it there.
absl::Status TryRounds(TrialRunner& trial_runner, std::vector<Finalist>& finalists, size_t rounds,
                       double deadline) {
  struct Entrant {
    Finalist* finalist;
    double last_us;
  };
  const auto note = [](Finalist& finalist, const absl::Status& status) {
    if (FaultOf(status)) finalist.failure = status;
    return status;
  };
  std::vector<Entrant> entrants;
  for (Finalist& finalist : finalists) {
    finalist.times.clear();
    if (!finalist.failure.ok()) continue;
    const auto cold = trial_runner.Verify(finalist.config);
    HONE_RETURN_IF_ERROR(note(finalist, cold.status()));
    entrants.push_back({&finalist, cold->kernel_us});
  }

  trial_runner.TakeNoise();
  std::mt19937_64 random(1);
  for (size_t round = 1; round <= rounds && !entrants.empty(); ++round) {
    // What ran just before affects a timing, so the order changes.
    std::ranges::shuffle(entrants, random);
    for (auto& [finalist, last_us] : entrants) {
      const auto time = trial_runner.Time(finalist->config, last_us);
      HONE_RETURN_IF_ERROR(note(*finalist, time.status()));
      finalist->times.push_back(last_us = *time);
    }
    if (round < kLeastRounds) continue;
    if (trial_runner.WorkSeconds() >= deadline) break;

    std::vector<const Finalist*> field;
    for (const Entrant& entrant : entrants) field.push_back(entrant.finalist);
    const double slowest_us = SlowestToStay(field);
    std::erase_if(entrants, [&](const Entrant& entrant) {
      return Median(entrant.finalist->times) > slowest_us;
    });
    if (entrants.size() == 1 && round >= 2 * kLeastRounds) break;
  }
  return absl::OkStatus();
}

// Work that shares only a cache or the memory makes nobody wait, but scatters the leader's times.
double SpreadOfLeader(const std::vector<Finalist>& finalists) {
  const Finalist* leader = Judge(finalists, 0);
  return leader ? Spread(leader->times) : 0;
}

}  // namespace

absl::StatusOr<double> Measure(TrialRunner& trial_runner, const Config& config, double best_us,
                               size_t samples) {
  HONE_ASSIGN_OR_RETURN(const TrialRunner::Timing cold, trial_runner.Verify(config));

  // A run this long is not much changed by cold caches, so it need not be repeated.
  constexpr double kLongUs = 2000;
  if (best_us > 0 && !cold.disturbed && cold.kernel_us > std::max(2 * best_us, kLongUs)) {
    return cold.kernel_us;
  }

  constexpr double kLoserRatio = 1.3;
  const double deadline = trial_runner.WorkSeconds() + 0.02 * samples;
  std::vector<double> times;
  do {
    const double expected_us = times.empty() ? cold.kernel_us : times.back();
    HONE_ASSIGN_OR_RETURN(times.emplace_back(), trial_runner.Time(config, expected_us));
    if (best_us > 0 && times.front() > kLoserRatio * best_us) break;
  } while (times.size() < samples && trial_runner.WorkSeconds() < deadline);
  return Median(times);
}

absl::StatusOr<double> Retime(TrialRunner& trial_runner, std::vector<Finalist>& finalists,
                              size_t rounds, double seconds) {
  constexpr int kAttempts = 3;
  for (int attempt = 1;; ++attempt) {
    const double deadline = trial_runner.WorkSeconds() + seconds;
    absl::Status status;
    int kills = 0;
    do {
      status = TryRounds(trial_runner, finalists, std::max(rounds, kLeastRounds), deadline);
    } while (FaultOf(status) || (WasKilled(status) && ++kills < 2));
    HONE_RETURN_IF_ERROR(status);
    if (trial_runner.options().ignore_noise) return 0;
    const double noise = std::max(trial_runner.TakeNoise(), SpreadOfLeader(finalists));
    if (noise <= kQuietNoise || attempt == kAttempts) return noise;
  }
}

double SlowestToStay(const std::vector<const Finalist*>& field) {
  const Finalist& leader = **std::ranges::max_element(field, Slower);
  // A few rounds say little about the noise, so at first only the far slower drop out.
  double slowest_us = Median(leader.times) * (1 + 0.3 / leader.times.size());
  for (const Finalist* finalist : field) {
    if (!ClearlyFaster(leader.times, finalist->times)) {
      slowest_us = std::max(slowest_us, Median(finalist->times));
    }
  }
  return slowest_us;
}

const Finalist* Judge(const std::vector<Finalist>& finalists, size_t holders, double noise) {
  if (noise > kQuietNoise && holders > 0 && finalists[holders - 1].failure.ok()) {
    const Finalist& holder = finalists[holders - 1];
    const Finalist* leader = Judge(finalists, holders);
    // Noise only adds time, so the fastest runs must show the gain too.
    const double gain = std::min(TimeBeside(holder, *leader) / Median(leader->times),
                                 std::ranges::min(holder.times) / std::ranges::min(leader->times));
    return gain > 1 + noise ? leader : &holder;
  }
  const Finalist* holder = nullptr;
  const Finalist* challenger = nullptr;
  for (size_t i = 0; i < finalists.size(); ++i) {
    const Finalist* finalist = &finalists[i];
    if (!finalist->failure.ok()) continue;
    const Finalist*& best = i < holders ? holder : challenger;
    // Medians of different rounds do not compare, but whoever dropped out sooner was slower.
    if (!best || finalist->times.size() > best->times.size() ||
        (finalist->times.size() == best->times.size() && !Slower(finalist, best))) {
      best = finalist;
    }
  }
  if (!holder || !challenger) return holder ? holder : challenger;
  const bool outlasted = challenger->times.size() > holder->times.size();
  const bool beaten = Slower(holder, challenger) && ClearlyFaster(challenger->times, holder->times);
  return outlasted || beaten ? challenger : holder;
}

double TimeBeside(const Finalist& other, const Finalist& winner) {
  if (other.times.size() >= winner.times.size()) return Median(other.times);
  const auto first_rounds = winner.times.begin();
  return Median(winner.times) * Median(other.times) /
         Median({first_rounds, first_rounds + other.times.size()});
}

}  // namespace hone
