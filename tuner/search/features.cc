#include "tuner/search/features.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace hone {
namespace {

// Zero counts, since it usually turns something off.
bool IsPowerOfTwo(const Value& value) {
  return value.number >= 0 && (value.number & (value.number - 1)) == 0;
}

// From 0 to 1. Positive numbers are sizes and counts, which differ by their ratio.
Eigen::ArrayXf Places(const std::vector<Value>& values) {
  Eigen::ArrayXd places = Eigen::ArrayXd::LinSpaced(std::ssize(values), 0, 1);
  if (std::ranges::all_of(values, [](const Value& value) { return value.number > 0; })) {
    std::ranges::transform(values, places.begin(), &Value::number);
    places = (places / places.minCoeff()).log();
  }
  return (places / std::max(places.maxCoeff(), 1e-9)).cast<float>();
}

}  // namespace

Features::Features(const Space& space, const std::vector<ResultsByArea>& sources, size_t area) {
  for (size_t axis = 0; axis < space.axes().size(); ++axis)
    AddParameter(axis, space.axes()[axis].values);
  // The more parameters there are, the less each can matter. Otherwise no two points of a large
  // space would seem alike, and a model could learn nothing from a few trials.
  constexpr float kMostWeight = 2.5F;
  float total = 0;
  for (const GaussianProcess::Prior& prior : priors_) total += prior.weight;
  for (GaussianProcess::Prior& prior : priors_) prior.weight *= std::min(1.0F, kMostWeight / total);

  for (const ResultsByArea& source : sources) {
    if (!source[area].empty()) sources_.push_back(FitSource(source[area], ScoreScale(source)));
  }
  // Scores are expected to follow the sources' mean. The wide deviation lets a few trials raise one
  // source above the others, or silence it.
  const auto count = static_cast<float>(sources_.size());
  for (size_t i = 0; i < sources_.size(); ++i) {
    priors_.push_back(
        {.weight = 1 / count, .slope = 0.4F / count, .slope_deviation = 2.5F / std::sqrt(count)});
  }
}

void Features::AddParameter(size_t axis, const std::vector<Value>& values) {
  const auto add = [&](Eigen::ArrayXf by_value, GaussianProcess::Prior prior) {
    parameters_.push_back({axis, std::move(by_value)});
    priors_.push_back(prior);
  };
  const Eigen::Index size = std::ssize(values);
  if (size < 2) return;
  const Eigen::ArrayXf label = Eigen::ArrayXf::LinSpaced(size, 0, size - 1);
  if (size == 2 || std::ranges::any_of(values, &Value::is_word))
    return add(label, {.weight = 0.1F});
  if (std::ranges::all_of(values, IsPowerOfTwo)) return add(Places(values), {.weight = 0.16F});

  // Speed is rougher along other numbers, as some of them divide a warp, a cache line or the
  // problem's size and their neighbours do not.
  add(Places(values), {.weight = 0.6F});
  add(label, {.weight = 0.035F});

  // Powers of two tend to be fast, and the fewer of them there are, the more they stand out.
  Eigen::ArrayXf is_power(size);
  std::ranges::transform(values, is_power.begin(), IsPowerOfTwo);
  const auto rarity = static_cast<float>(std::pow(1 - is_power.mean(), 2));
  if (!is_power.any()) return;
  add(is_power, {.weight = 0.06F * rarity, .slope = 0.25F * rarity, .slope_deviation = 0.3F});
}

Features::SourceFeature Features::FitSource(const std::vector<TimedPoint>& results,
                                            const ScoreScale& scale) const {
  SourceFeature source{.model = GaussianProcess(priors_, /*freedom=*/1)};
  for (const auto& [point, time] : results) source.scores.emplace(point, scale.Score(time));
  std::vector<Point> points;
  std::vector<float> scores;
  for (const auto& [point, time] : ResultsToFit(results)) {
    points.push_back(point);
    scores.push_back(scale.Score(time));
  }
  source.model.Fit(OfParameters(points), scores, /*steps=*/8);
  return source;
}

Eigen::MatrixXf Features::OfParameters(const std::vector<Point>& points) const {
  Eigen::MatrixXf inputs(points.size(), parameters_.size());
  for (size_t column = 0; column < parameters_.size(); ++column) {
    const auto& [axis, by_value] = parameters_[column];
    for (size_t row = 0; row < points.size(); ++row)
      inputs(row, column) = by_value[points[row][axis]];
  }
  return inputs;
}

Eigen::MatrixXf Features::Of(const std::vector<Point>& points) const {
  const Eigen::MatrixXf parameters = OfParameters(points);
  Eigen::MatrixXf inputs(points.size(), priors_.size());
  inputs.leftCols(parameters.cols()) = parameters;
  Eigen::Index column = parameters.cols();
  for (const SourceFeature& source : sources_) {
    Eigen::ArrayXf predicted;  // once one is needed
    for (size_t row = 0; row < points.size(); ++row) {
      const auto score = source.scores.find(points[row]);
      const bool known = score != source.scores.end();
      if (!known && predicted.size() == 0) predicted = source.model.Mean(parameters);
      inputs(row, column) = known ? score->second : predicted[row];
    }
    ++column;
  }
  return inputs;
}

const Point& Features::Likeliest(const std::vector<Point>& points) const {
  Eigen::VectorXf slopes(priors_.size());
  std::ranges::transform(priors_, slopes.begin(), &GaussianProcess::Prior::slope);
  const Eigen::VectorXf expected = Of(points) * slopes;
  return points[std::max_element(expected.begin(), expected.end()) - expected.begin()];
}

}  // namespace hone
