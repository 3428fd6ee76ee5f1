// The covariance is a squared exponential with one weight for each feature, plus linear trends. The
// weights climb the posterior by Adam; the mean and the amplitude have closed forms.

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

// A share of the amplitude's square, which mostly stands for the roughness that a smooth model
// cannot follow. It is not learnt, since a model that may raise it takes narrow peaks for noise.
constexpr float kNoise = 0.025F;

// The amplitude is drawn towards this, as if by a few observations. Guesses that all do about
// equally well would otherwise suggest that nothing else can differ.
constexpr float kAmplitude = 0.25F;
constexpr float kAmplitudeWeight = 3;

auto SquaredGaps(const auto& column, float value) { return (column - value).square().min(1.0F); }

}  // namespace

GaussianProcess::GaussianProcess(const std::vector<Prior>& priors, float freedom)
    : freedom_(freedom),
      slopes_(priors.size()),
      slope_variances_(priors.size()),
      prior_log_weights_(priors.size()) {
  for (size_t i = 0; i < priors.size(); ++i) {
    slopes_[i] = priors[i].slope;
    slope_variances_[i] = priors[i].slope_deviation * priors[i].slope_deviation;
    prior_log_weights_[i] = std::log(priors[i].weight);
  }
  log_weights_ = prior_log_weights_;
  momentum_ = energy_ = ArrayXf::Zero(priors.size());
}

void GaussianProcess::Fit(const MatrixXf& inputs, const std::vector<float>& values, int steps) {
  inputs_ = inputs.topRows(values.size());
  values_ = VectorXf::Map(values.data(), values.size()) - inputs_ * slopes_;
  for (int step = 0; step < steps; ++step) {
    Condition();
    Climb(Gradient());
  }
  inputs_ = inputs;
  Condition();
}

GaussianProcess::Prediction GaussianProcess::Predict(const MatrixXf& inputs) const {
  MatrixXf covariance = Covariance(inputs);
  const ArrayXf mean = mean_ + (inputs * slopes_ + covariance * coefficients_).array();
  cholesky_.matrixU().solveInPlace<Eigen::OnTheRight>(covariance);
  const ArrayXf unexplained =
      1 + (inputs.cwiseAbs2() * slope_variances_ - covariance.rowwise().squaredNorm()).array();
  return {mean, (variance_ * unexplained.max(1e-6F)).sqrt()};
}

ArrayXf GaussianProcess::Mean(const MatrixXf& inputs) const {
  return mean_ + (inputs * slopes_ + Covariance(inputs) * coefficients_).array();
}

MatrixXf GaussianProcess::Correlation(const MatrixXf& inputs) const {
  // Most of the search's time goes here. Taking a block of rows at once keeps sums in registers.
  constexpr Index kRows = 32;
  const ArrayXf weights = log_weights_.exp();
  Eigen::Array<float, kRows, Eigen::Dynamic> block = ArrayXXf::Zero(kRows, inputs.cols());
  ArrayXXf distances(inputs.rows(), inputs_.rows());
  for (Index first = 0; first < inputs.rows(); first += kRows) {
    const Index rows = std::min(kRows, inputs.rows() - first);
    block.topRows(rows) = inputs.middleRows(first, rows);
    for (Index point = 0; point < inputs_.rows(); ++point) {
      auto sum = Eigen::Array<float, kRows, 1>::Zero().eval();
      for (Index i = 0; i < weights.size(); ++i)
        sum += weights[i] * SquaredGaps(block.col(i), inputs_(point, i));
      distances.col(point).segment(first, rows) = sum.head(rows);
    }
  }
  return (-distances).exp();
}

MatrixXf GaussianProcess::Covariance(const MatrixXf& inputs) const {
  return Correlation(inputs) + inputs * (slope_variances_.asDiagonal() * inputs_.transpose());
}

void GaussianProcess::Condition() {
  const Index fitted = inputs_.rows();
  cholesky_.compute(Covariance(inputs_) + kNoise * MatrixXf::Identity(fitted, fitted));

  // The factor of the observed points is the leading block of this one.
  const Index observed = values_.size();
  MatrixXf sides = MatrixXf::Ones(fitted, 2);
  sides.col(1).head(observed) = values_;
  cholesky_.matrixL().solveInPlace(sides);
  sides.bottomRows(fitted - observed).setZero();
  mean_ = sides.col(0).dot(sides.col(1)) / sides.col(0).squaredNorm();
  const VectorXf residuals = sides.col(1) - mean_ * sides.col(0);
  variance_ = (residuals.squaredNorm() + kAmplitudeWeight * kAmplitude * kAmplitude) /
              (observed + kAmplitudeWeight);
  coefficients_ = cholesky_.matrixU().solve(residuals);
}

ArrayXf GaussianProcess::Gradient() const {
  const Index fitted = inputs_.rows();
  const MatrixXf inverse = cholesky_.solve(MatrixXf::Identity(fitted, fitted));
  const MatrixXf by_covariance =
      (coefficients_ * coefficients_.transpose() / variance_ - inverse) / 2;
  const ArrayXXf by_distance = -by_covariance.cwiseProduct(Correlation(inputs_));

  ArrayXf by_weight = ArrayXf::Zero(log_weights_.size());
  for (Index i = 0; i < by_weight.size(); ++i) {
    const ArrayXf feature = inputs_.col(i);
    for (Index point = 0; point < fitted; ++point)
      by_weight[i] += (by_distance.col(point) * SquaredGaps(feature, feature[point])).sum();
  }
  return by_weight * log_weights_.exp() -
         (log_weights_ - prior_log_weights_) / (freedom_ * freedom_);
}

void GaussianProcess::Climb(const ArrayXf& gradient) {
  constexpr float kRate = 0.15F;
  constexpr float kReach = 4;  // keeps the covariance well conditioned
  momentum_ = 0.5F * momentum_ + 0.5F * gradient;
  energy_ = 0.9F * energy_ + 0.1F * gradient.square();
  log_weights_ += kRate * momentum_ / (energy_.sqrt() + 0.1F);
  log_weights_ = log_weights_.max(prior_log_weights_ - kReach).min(prior_log_weights_ + kReach);
}

}  // namespace hone
