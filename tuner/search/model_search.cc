// Each family has Gaussian processes of speed as a share of the best so far, and the next trial
// goes wherever the expected improvement is greatest. No space is ever listed: the candidates are
// random draws, neighbours of the fastest configs, the last round's runners-up, and the steps of a
// hill climb from the best of those.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "tuner/search/gaussian_process.h"
#include "tuner/search/search.h"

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

// Two models share the trials. A free one learns which parameters matter and so climbs a peak
// quickly, but it takes one that matters only on another peak for irrelevant. A stiff one that aims
// well above the best finds those other peaks, so it goes first and gets most of the trials.
struct Temper {
  float freedom;
  double target;
};
constexpr Temper kExploring = {0.35F, 1.08};
constexpr Temper kPolishing = {2.0F, 1.0};
constexpr size_t kFirstPolish = 40;
constexpr size_t kPolishEvery = 3;

double ExpectedImprovement(const GaussianProcess::Prediction& prediction, double target) {
  const double z = (prediction.mean - target) / prediction.deviation;
  const double below = std::erfc(-z / std::numbers::sqrt2) / 2;
  const double density = std::exp(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  return prediction.deviation * (z * below + density);
}

class ModelSearch : public Search {
 public:
  ModelSearch(std::vector<Area> all, uint64_t seed) : Search(std::move(all), seed) {
    for (const Area& area : areas()) {
      explorers_.emplace_back(area.space, kExploring);
      polishers_.emplace_back(area.space, kPolishing);
    }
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
    Model(const Space& space, const Temper& temper)
        : speed(space.axes(), temper.freedom),
          passing(space.axes(), kPolishing.freedom),
          target(temper.target) {}

    GaussianProcess speed;
    GaussianProcess passing;
    bool some_failed = false;
    double target;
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
    const bool polish = taken >= kFirstPolish && taken % kPolishEvery == 0;
    for (size_t area = 0; area < areas().size() && !warming_up; ++area) {
      Model& model = (polish ? polishers_ : explorers_)[area];
      Update(model, area, best_time);
      const std::vector<Candidate>& ranking = model.ranking;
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

  void Update(Model& model, size_t area, double best_time) {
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
    if (!results.front()->time) return RankBlindly(model, area);
    Thin(results);

    // A failure says nothing of speed, and as a speed of zero it would distort everything near it.
    // So failures have a model of their own, and here count as points that have no value.
    std::vector<Point> points;
    std::vector<double> speeds;
    std::vector<double> passed;
    for (const Visit* visit : results) {
      points.push_back(visit->point);
      passed.push_back(visit->time.has_value());
      if (visit->time) speeds.push_back(speed(visit));
    }
    const int steps = std::min<int>(2 * news, results.size() < 80 ? 12 : 3);
    model.some_failed = speeds.size() < results.size();
    if (model.some_failed) model.passing.Fit(points, passed, steps);
    for (const Visit& visit : visits(area)) {
      if (visit.pending) points.push_back(visit.point);
    }
    model.speed.Fit(points, speeds, steps);

    points.resize(std::min(speeds.size(), kLeaders));
    Rank(model, area, points);
  }

  // Where everything has failed so far, hope fades with each try.
  void RankBlindly(Model& model, size_t area) {
    model.ranking.clear();
    if (const std::optional<Point> point = Draw(area)) {
      model.ranking.push_back({*point, std::pow(0.1, visits(area).size())});
    }
  }

  static std::vector<double> Promises(const Model& model, const std::vector<Point>& points) {
    std::vector<double> promises;
    for (const auto& prediction : model.speed.Predict(points)) {
      promises.push_back(ExpectedImprovement(prediction, model.target));
    }
    if (!model.some_failed) return promises;
    const auto chances = model.passing.Predict(points);
    for (size_t i = 0; i < points.size(); ++i) {
      promises[i] *= std::pow(std::clamp(chances[i].mean, 0.01, 1.0), 3);
    }
    return promises;
  }

  // Keeps the fastest, and an even spread of the rest so that poor regions stay known.
  static void Thin(std::vector<const Visit*>& results) {
    if (results.size() <= kMostFitted) return;
    constexpr size_t kHalf = kMostFitted / 2;
    const size_t rest = results.size() - kHalf;
    for (size_t i = 0; i < kHalf; ++i) results[kHalf + i] = results[kHalf + i * rest / kHalf];
    results.resize(kMostFitted);
  }

  void Rank(Model& model, size_t area, const std::vector<Point>& leaders) {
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
      const std::vector<double> promises = Promises(model, batch);
      for (size_t i = 0; i < batch.size(); ++i) {
        model.ranking.push_back({std::move(batch[i]), promises[i]});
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

  std::vector<Model> explorers_;  // one for each area, as in the next
  std::vector<Model> polishers_;
};

}  // namespace

std::unique_ptr<Search> MakeModelSearch(std::vector<Area> areas, uint64_t seed) {
  return std::make_unique<ModelSearch>(std::move(areas), seed);
}

}  // namespace hone
