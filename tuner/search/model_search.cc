// Each family has Gaussian processes that predict a config's score, and the next trial goes
// wherever the expected improvement is greatest. No space is ever listed: the candidates are random
// draws, the sources' favourites, neighbours of the fastest configs, the last round's runners-up,
// and the steps of a hill climb from the best of those.

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <numbers>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "tuner/search/features.h"
#include "tuner/search/gaussian_process.h"
#include "tuner/search/scores.h"
#include "tuner/search/search.h"

namespace hone {
namespace {

// Trials that are guessed before a model is trusted: in all, and in each family.
constexpr size_t kFirstTrials = 5;
constexpr size_t kFirstTrialsEach = 3;
constexpr size_t kDrawsForGuess = 20;
// Of those, the trials that go to the sources' favourites, which are too alike to take them all.
constexpr size_t kFirstFavourites = 3;

constexpr size_t kFavourites = 8;  // of each source, in each family
constexpr size_t kRandomCandidates = 100;
constexpr size_t kLeaders = 3;
constexpr size_t kRunnersUp = 60;
constexpr int kClimbs = 3;

// Two models share the trials. A free one learns which parameters matter and so climbs a peak
// quickly, but it takes one that matters only on another peak for irrelevant. A stiff one finds
// those other peaks, so it goes first, and later they take turns.
constexpr float kStiff = 0.5F;
constexpr float kFree = 2;
constexpr size_t kFirstPolish = 40;

// A model that finds a source right about most parameters would never question it on the rest. So
// some trials go to a stiff model that does not see the sources.
constexpr size_t kDoubtEvery = 5;

// Improvement counts from above the best score, so that a plateau does not soak up trials.
constexpr double kTarget = 1.055;

double ExpectedImprovement(double mean, double deviation) {
  const double z = (mean - kTarget) / deviation;
  const double below = std::erfc(-z / std::numbers::sqrt2) / 2;
  const double density = std::exp(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  return deviation * (z * below + density);
}

class ModelSearch : public Search {
 public:
  ModelSearch(std::vector<Area> areas, uint64_t seed) : Search(std::move(areas), seed) {}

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
    ScoreScale scale;
  };
  struct Model {
    Model(const Features& features, float freedom)
        : features(features),
          speed(features.priors(), freedom),
          passing(features.priors(), kFree) {}

    const Features& features;
    GaussianProcess speed;
    GaussianProcess passing;
    bool some_failed = false;
    Evidence evidence;
    std::vector<Candidate> ranking;  // the most promising first
  };

  std::optional<Choice> Choose() override {
    if (features_.empty()) SetUp();
    size_t taken = 0;
    ResultsByArea results(areas().size());
    for (size_t area = 0; area < areas().size(); ++area) {
      taken += visits(area).size();
      for (const Visit& visit : visits(area)) {
        if (!visit.pending) results[area].push_back({visit.point, visit.time});
      }
    }
    const ScoreScale scale(results);
    if (taken < kFirstFavourites) {
      for (const Choice& favourite : favourites_) {
        if (!Taken(favourite.area, favourite.point)) return favourite;
      }
    }
    if (taken < kFirstTrials || scale.empty()) return GuessInLeastTried(SIZE_MAX);
    if (auto choice = GuessInLeastTried(kFirstTrialsEach)) return choice;

    std::optional<Choice> choice;
    double promise = -1;
    for (size_t area = 0; area < areas().size(); ++area) {
      Model& model = ModelsFor(taken)[area];
      Update(model, area, results[area], scale);
      const std::vector<Candidate>& ranking = model.ranking;
      if (ranking.empty() || ranking.front().promise <= promise) continue;
      promise = ranking.front().promise;
      choice = Choice{area, ranking.front().point};
    }
    return choice ? choice : GuessInLeastTried(SIZE_MAX);
  }

  std::vector<Model>& ModelsFor(size_t trial) {
    if (!sources().empty() && trial % kDoubtEvery == 0) return doubters_;
    return trial >= kFirstPolish && trial % 2 == 0 ? polishers_ : explorers_;
  }

  // Waits for the first choice, by when the sources are known.
  void SetUp() {
    for (size_t area = 0; area < areas().size(); ++area) {
      const Features& features = features_.emplace_back(areas()[area].space, sources(), area);
      explorers_.emplace_back(features, kStiff);
      polishers_.emplace_back(features, kFree);
      doubters_.emplace_back(features_.emplace_back(Features(areas()[area].space, {}, area)),
                             kStiff);
    }
    std::multimap<float, Choice, std::greater<>> by_score;
    for (const ResultsByArea& source : sources()) {
      const ScoreScale scale(source);
      for (size_t area = 0; area < areas().size(); ++area) {
        const std::vector<TimedPoint> fastest = ResultsToFit(source[area]);
        for (const auto& [point, time] : absl::MakeSpan(fastest).subspan(0, kFavourites)) {
          if (time) by_score.emplace(scale.Score(time), Choice{area, point});
        }
      }
    }
    for (const auto& [score, choice] : by_score) favourites_.push_back(choice);
  }

  // Among the areas with fewer than `limit` visits.
  std::optional<Choice> GuessInLeastTried(size_t limit) {
    std::optional<Choice> choice;
    for (size_t area = 0; area < areas().size(); ++area) {
      if (visits(area).size() >= limit) continue;
      if (const std::vector<Point> points = Draws(area, kDrawsForGuess); !points.empty()) {
        choice = Choice{area, explorers_[area].features.Likeliest(points)};
        limit = visits(area).size();
      }
    }
    return choice;
  }

  // None if the area is used up.
  std::vector<Point> Draws(size_t area, size_t count) {
    std::vector<Point> points;
    while (points.size() < count) {
      std::optional<Point> point = Draw(area);
      if (!point) break;
      points.push_back(*std::move(point));
    }
    return points;
  }

  void Update(Model& model, size_t area, const std::vector<TimedPoint>& results,
              const ScoreScale& scale) {
    const Evidence evidence{visits(area).size(), results.size(), scale};
    if (results.empty() || evidence == model.evidence) return;
    const size_t news = results.size() - model.evidence.results;
    model.evidence = evidence;

    // A failure says nothing of speed, and as a score of zero it would distort everything near it.
    // So failures have a model of their own, and here count as points that have no value.
    std::vector<Point> points;
    std::vector<float> scores;
    std::vector<float> passed;
    for (const auto& [point, time] : ResultsToFit(results)) {
      points.push_back(point);
      passed.push_back(time.has_value());
      if (time) scores.push_back(scale.Score(time));
    }
    if (scores.empty()) return RankBlindly(model, area);
    const int steps = std::min<int>(2 * news, results.size() < 80 ? 12 : 3);
    model.some_failed = scores.size() < points.size();
    if (model.some_failed) model.passing.Fit(model.features.Of(points), passed, steps);
    for (const Visit& visit : visits(area)) {
      if (visit.pending) points.push_back(visit.point);
    }
    model.speed.Fit(model.features.Of(points), scores, steps);

    points.resize(std::min(scores.size(), kLeaders));
    Rank(model, area, points);
  }

  // Where everything has failed so far, hope fades with each try.
  void RankBlindly(Model& model, size_t area) {
    model.ranking.clear();
    if (const std::optional<Point> point = Draw(area)) {
      model.ranking.push_back({*point, std::pow(0.1, visits(area).size())});
    }
  }

  static std::vector<double> Promises(const Model& model, const Eigen::MatrixXf& inputs) {
    const auto [mean, deviation] = model.speed.Predict(inputs);
    Eigen::ArrayXf chance = Eigen::ArrayXf::Ones(inputs.rows());
    if (model.some_failed) chance = model.passing.Mean(inputs).max(0.01F).min(1.0F);
    std::vector<double> promises;
    for (Eigen::Index i = 0; i < inputs.rows(); ++i) {
      promises.push_back(std::pow(chance[i], 3) * ExpectedImprovement(mean[i], deviation[i]));
    }
    return promises;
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
    std::ranges::for_each(Draws(area, kRandomCandidates), offer);
    for (const Choice& favourite : favourites_) {
      if (favourite.area == area) offer(favourite.point);
    }
    std::ranges::for_each(leaders, offer_neighbours);

    absl::flat_hash_set<Point> climbed;
    for (int climb = 0; !batch.empty(); ++climb) {
      const std::vector<double> promises = Promises(model, model.features.Of(batch));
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

  std::vector<Choice> favourites_;  // the sources' fastest configs, by falling score there

  std::deque<Features> features_;  // which the models refer to

  // One for each area.
  std::vector<Model> explorers_;
  std::vector<Model> polishers_;
  std::vector<Model> doubters_;
};

}  // namespace

std::unique_ptr<Search> MakeModelSearch(std::vector<Area> areas, uint64_t seed) {
  return std::make_unique<ModelSearch>(std::move(areas), seed);
}

}  // namespace hone
