// Each family has a Gaussian process of speed as a share of the best so far, and the next trial
// goes wherever the expected improvement is greatest. No space is ever listed: the candidates are
// random draws, neighbours of the fastest configs, the last round's runners-up, and the steps of a
// hill climb from the best of those.

#include "tuner/search/model_search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "tuner/search/gaussian_process.h"

namespace hone {
namespace {

// Trials before a model is trusted: in all, and in each family.
constexpr size_t kFirstTrials = 8;
constexpr size_t kFirstTrialsEach = 3;

constexpr size_t kMostFitted = 160;  // bounds the cubic cost of a fit
constexpr size_t kRandomCandidates = 200;
constexpr size_t kLeaders = 3;
constexpr size_t kRunnersUp = 60;
constexpr int kClimbs = 3;

double ExpectedImprovement(const GaussianProcess::Prediction& prediction) {
  // Aiming a little above the best keeps the search from polishing one peak.
  constexpr double kTarget = 1.08;
  const double z = (prediction.mean - kTarget) / prediction.deviation;
  const double below = std::erfc(-z / std::numbers::sqrt2) / 2;
  const double density = std::exp(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  return prediction.deviation * (z * below + density);
}

class ModelSearch : public Search {
 public:
  ModelSearch(std::vector<Area> all, uint64_t seed) : Search(std::move(all), seed) {
    for (const Area& area : areas()) models_.push_back({GaussianProcess(area.space.axes())});
  }

 private:
  struct Candidate {
    Point point;
    double promise = 0;
  };
  // What a ranking of candidates depends on.
  struct Evidence {
    bool operator==(const Evidence&) const = default;

    size_t visits = 0;
    size_t results = 0;
    double best_time = 0;
  };
  struct Model {
    GaussianProcess process;
    Evidence evidence;
    std::vector<Candidate> ranking;  // the most promising first
  };

  std::optional<Choice> Choose() override {
    size_t taken = 0;
    double best_time = std::numeric_limits<double>::infinity();
    for (size_t area = 0; area < areas().size(); ++area) {
      taken += visits(area).size();
      for (const Visit& visit : visits(area))
        best_time = std::min(best_time, visit.time.value_or(best_time));
    }
    const bool warming_up = taken < kFirstTrials || std::isinf(best_time);
    if (auto choice = DrawFromLeastTried(warming_up ? SIZE_MAX : kFirstTrialsEach)) return choice;

    std::optional<Choice> choice;
    double promise = -1;
    for (size_t area = 0; area < areas().size() && !warming_up; ++area) {
      Update(area, best_time);
      const std::vector<Candidate>& ranking = models_[area].ranking;
      if (ranking.empty() || ranking.front().promise <= promise) continue;
      promise = ranking.front().promise;
      choice = Choice{area, ranking.front().point};
    }
    return choice ? choice : DrawFromLeastTried(SIZE_MAX);
  }

  // Among the areas with fewer than `limit` visits.
  std::optional<Choice> DrawFromLeastTried(size_t limit) {
    std::optional<Choice> choice;
    for (size_t area = 0; area < areas().size(); ++area) {
      if (visits(area).size() >= limit) continue;
      if (std::optional<Point> point = Draw(area)) {
        choice = Choice{area, *std::move(point)};
        limit = visits(area).size();
      }
    }
    return choice;
  }

  void Update(size_t area, double best_time) {
    Model& model = models_[area];
    std::vector<const Visit*> results;
    for (const Visit& visit : visits(area)) {
      if (!visit.pending) results.push_back(&visit);
    }
    const Evidence evidence{visits(area).size(), results.size(), best_time};
    if (results.empty() || evidence == model.evidence) return;
    const size_t news = results.size() - model.evidence.results;
    model.evidence = evidence;

    // Squaring spends the model's detail on fast configs.
    const auto speed = [&](const Visit* visit) {
      return visit->time ? std::pow(best_time / *visit->time, 2) : 0;
    };
    std::ranges::stable_sort(results, std::greater<>(), speed);
    Thin(results);
    std::vector<Point> points;
    std::vector<double> speeds;
    for (const Visit* visit : results) {
      points.push_back(visit->point);
      // A failure counts as the slowest success: a cliff to zero would distort everything near it.
      speeds.push_back(visit->time || speeds.empty() ? speed(visit) : speeds.back());
    }
    for (const Visit& visit : visits(area)) {
      if (visit.pending) points.push_back(visit.point);
    }
    const size_t steps = std::min<size_t>(news, 3) * (results.size() < 64 ? 2 : 1);
    model.process.Fit(points, speeds, static_cast<int>(steps));

    points.resize(std::min(results.size(), kLeaders));
    Rank(area, points);
  }

  // Keeps the fastest, and an even spread of the rest so that poor regions stay known.
  static void Thin(std::vector<const Visit*>& results) {
    if (results.size() <= kMostFitted) return;
    constexpr size_t kHalf = kMostFitted / 2;
    const size_t rest = results.size() - kHalf;
    for (size_t i = 0; i < kHalf; ++i) results[kHalf + i] = results[kHalf + i * rest / kHalf];
    results.resize(kMostFitted);
  }

  void Rank(size_t area, const std::vector<Point>& leaders) {
    Model& model = models_[area];
    absl::flat_hash_set<Point> seen;
    std::vector<Point> batch;
    const auto offer = [&](const Point& point) {
      if (!Taken(area, point) && seen.insert(point).second) batch.push_back(point);
    };
    const auto offer_neighbours = [&](const Point& centre) {
      for (const Point& point : Neighbours(area, centre)) offer(point);
    };
    for (const Candidate& candidate : std::exchange(model.ranking, {})) offer(candidate.point);
    for (size_t i = 0; i < kRandomCandidates; ++i) {
      const std::optional<Point> point = Draw(area);
      if (!point) return;
      offer(*point);
    }
    std::ranges::for_each(leaders, offer_neighbours);

    absl::flat_hash_set<Point> climbed;
    for (int climb = 0; !batch.empty(); ++climb) {
      const auto predictions = model.process.Predict(batch);
      for (size_t i = 0; i < batch.size(); ++i) {
        model.ranking.push_back({std::move(batch[i]), ExpectedImprovement(predictions[i])});
      }
      batch.clear();
      std::ranges::stable_sort(model.ranking, std::greater<>(), &Candidate::promise);
      model.ranking.resize(std::min(model.ranking.size(), kRunnersUp));
      for (size_t i = 0; climb < kClimbs && i < std::min<size_t>(2, model.ranking.size()); ++i) {
        if (climbed.insert(model.ranking[i].point).second) offer_neighbours(model.ranking[i].point);
      }
    }
  }

  // Valid points that differ in one parameter, and some that differ in two: constraints often let
  // a parameter move only together with another.
  std::vector<Point> Neighbours(size_t area, const Point& centre) {
    const std::vector<Space::Axis>& axes = areas()[area].space.axes();
    constexpr int kReach = 4;
    std::vector<Point> points;
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      const int size = static_cast<int>(axes[axis].values.size());
      for (int value = 0; value < size; ++value) {
        const bool far = std::abs(value - centre[axis]) > kReach && random()() % size >= kReach;
        if (value != centre[axis] && !far) points.emplace_back(centre)[axis] = value;
      }
    }
    for (size_t i = 0, singles = points.size(); i < singles; ++i) {
      Point point = points[i];
      const size_t axis = random()() % axes.size();
      point[axis] = static_cast<int>(random()() % axes[axis].values.size());
      points.push_back(std::move(point));
    }
    std::erase_if(points, [&](const Point& point) { return !Valid(area, point); });
    return points;
  }

  std::vector<Model> models_;
};

}  // namespace

std::unique_ptr<Search> MakeModelSearch(std::vector<Area> areas, uint64_t seed) {
  return std::make_unique<ModelSearch>(std::move(areas), seed);
}

}  // namespace hone
