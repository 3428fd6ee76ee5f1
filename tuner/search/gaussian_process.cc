// The covariance is a squared exponential with one weight for each axis. Numbers lie evenly along
// their axis, whatever their values, and different words are all equally far apart. The weights and
// the noise climb the posterior by Adam; the mean and the amplitude have closed forms.

#include "tuner/search/gaussian_process.h"

#include <algorithm>
#include <cmath>

namespace hone {
namespace {

using Eigen::ArrayXf;
using Eigen::ArrayXXf;
using Eigen::Index;
using Eigen::MatrixXf;
using Eigen::VectorXf;

// Centres of log-normal priors. The noise is a share of the amplitude's square, and mostly stands
// for the roughness that a smooth model cannot follow.
constexpr float kOrderedWeight = 0.2F;
constexpr float kUnorderedWeight = 0.1F;
constexpr float kNoise = 0.02F;

// The amplitude is drawn towards this, as if by a few observations. Guesses that all do about
// equally well would otherwise suggest that nothing else can differ.
constexpr float kAmplitude = 0.25F;
constexpr float kAmplitudeWeight = 3;

// Between each two values of an axis.
ArrayXXf SquaredGaps(int size, bool ordered) {
  return ArrayXXf::NullaryExpr(size, size, [=](Index i, Index j) {
    const float gap = ordered ? static_cast<float>(i - j) / (size - 1) : i != j;
    return gap * gap;
  });
}

}  // namespace

GaussianProcess::GaussianProcess(const std::vector<Space::Axis>& axes, float freedom)
    : freedom_(freedom), centre_(axes.size() + 1) {
  for (size_t i = 0; i < axes.size(); ++i) {
    const std::vector<Value>& values = axes[i].values;
    const bool ordered = values.size() > 2 && !std::ranges::any_of(values, &Value::is_word);
    value_gaps_.push_back(SquaredGaps(static_cast<int>(values.size()), ordered));
    centre_[i] = std::log(ordered ? kOrderedWeight : kUnorderedWeight);
  }
  centre_[axes.size()] = std::log(kNoise);
  logs_ = centre_;
  momentum_ = energy_ = ArrayXf::Zero(logs_.size());
}

void GaussianProcess::Fit(const std::vector<Point>& points, const std::vector<double>& values,
                          int steps) {
  values_ = Eigen::Map<const Eigen::VectorXd>(values.data(), values.size()).cast<float>();
  const std::vector<Point> observed(points.begin(), points.begin() + values.size());
  for (int step = 0; step < steps; ++step) {
    const MatrixXf correlation = Condition(observed);
    Climb(Gradient(observed, correlation));
  }
  Condition(points);
}

std::vector<GaussianProcess::Prediction> GaussianProcess::Predict(
    const std::vector<Point>& points) const {
  MatrixXf whitened = Correlation(points);
  cholesky_.matrixL().solveInPlace(whitened);
  std::vector<Prediction> predictions;
  for (Index i = 0; i < whitened.cols(); ++i) {
    const float unexplained = std::max(1 - whitened.col(i).squaredNorm(), 1e-6F);
    predictions.push_back(
        {mean_ + whitened.col(i).dot(residuals_), std::sqrt(variance_ * unexplained)});
  }
  return predictions;
}

MatrixXf GaussianProcess::Correlation(const std::vector<Point>& points) const {
  const ArrayXf weights = logs_.exp();
  ArrayXXf squares = ArrayXXf::Zero(fitted_, points.size());
  for (size_t j = 0; j < points.size(); ++j) {
    for (size_t i = 0; i < gaps_.size(); ++i)
      squares.col(j) += weights[i] * gaps_[i].col(points[j][i]);
  }
  return (-squares).exp();
}

MatrixXf GaussianProcess::Condition(const std::vector<Point>& points) {
  fitted_ = points.size();
  gaps_.resize(value_gaps_.size());
  for (size_t i = 0; i < gaps_.size(); ++i) {
    gaps_[i].resize(fitted_, value_gaps_[i].cols());
    for (Index p = 0; p < fitted_; ++p) gaps_[i].row(p) = value_gaps_[i].row(points[p][i]);
  }
  MatrixXf correlation = Correlation(points);
  const float noise = std::exp(logs_[gaps_.size()]);
  cholesky_.compute(correlation + noise * MatrixXf::Identity(fitted_, fitted_));

  // The factor of the observed points is the leading block of this one.
  const Index observed = values_.size();
  MatrixXf sides = MatrixXf::Ones(fitted_, 2);
  sides.col(1).head(observed) = values_;
  cholesky_.matrixL().solveInPlace(sides);
  sides.bottomRows(fitted_ - observed).setZero();
  mean_ = sides.col(0).dot(sides.col(1)) / sides.col(0).squaredNorm();
  residuals_ = sides.col(1) - mean_ * sides.col(0);
  variance_ = (residuals_.squaredNorm() + kAmplitudeWeight * kAmplitude * kAmplitude) /
              (observed + kAmplitudeWeight);
  return correlation;
}

ArrayXf GaussianProcess::Gradient(const std::vector<Point>& points,
                                  const MatrixXf& correlation) const {
  MatrixXf inverse = MatrixXf::Identity(fitted_, fitted_);
  cholesky_.solveInPlace(inverse);
  const VectorXf pull = inverse * (values_.array() - mean_).matrix();
  const MatrixXf by_covariance = (pull * pull.transpose() / variance_ - inverse) / 2;
  const ArrayXXf by_square = -by_covariance.array() * correlation.array();

  ArrayXf gradient = ArrayXf::Zero(logs_.size());
  for (size_t i = 0; i < gaps_.size(); ++i) {
    for (Index p = 0; p < fitted_; ++p)
      gradient[i] += (by_square.col(p) * gaps_[i].col(points[p][i])).sum();
  }
  gradient[gaps_.size()] = by_covariance.trace();
  return gradient * logs_.exp() - (logs_ - centre_) / (freedom_ * freedom_);
}

void GaussianProcess::Climb(const ArrayXf& gradient) {
  constexpr float kRate = 0.15F;
  constexpr float kReach = 4;  // keeps the covariance well conditioned
  momentum_ = 0.5F * momentum_ + 0.5F * gradient;
  energy_ = 0.9F * energy_ + 0.1F * gradient.square();
  logs_ += kRate * momentum_ / (energy_.sqrt() + 0.1F);
  logs_ = logs_.max(centre_ - kReach).min(centre_ + kReach);
}

}  // namespace hone
