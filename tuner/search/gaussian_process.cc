// The covariance is Matérn 3/2 of a distance whose square is a sum over the axes. Each axis adds a
// smooth term, for how far apart the two values lie, and a jump, for their differing at all:
// kernels have cliffs between neighbouring values, and words have no order. The terms' weights and
// the noise climb the posterior by Adam; the mean and the amplitude have closed forms.

#include "tuner/search/gaussian_process.h"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <algorithm>
#include <cmath>

namespace hone {
namespace {

using Eigen::ArrayXf;
using Eigen::ArrayXXf;
using Eigen::Index;
using Eigen::MatrixXf;
using Eigen::VectorXf;

// Log-normal priors: the centre, and the deviation of the logarithm.
struct Prior {
  float centre;
  float spread;
};
constexpr Prior kSmooth = {0.3F, 1.5F};
constexpr Prior kJump = {0.02F, 1.5F};
constexpr Prior kUnordered = {0.1F, 1.5F};
constexpr Prior kNoise = {0.005F, 1.5F};  // as a share of the amplitude's square

// The amplitude is drawn towards this, as if by a few observations. Guesses that all do about
// equally well would otherwise suggest that nothing else can differ.
constexpr float kAmplitude = 0.25F;
constexpr float kAmplitudeWeight = 3;

constexpr float kJitter = 2e-4F;

}  // namespace

class GaussianProcess::Model {
 public:
  explicit Model(const std::vector<Space::Axis>& axes)
      : centre_(2 * axes.size() + 1), precision_(centre_.size()) {
    const auto set_prior = [&](Index i, const Prior& prior) {
      centre_[i] = std::log(prior.centre);
      precision_[i] = 1 / (prior.spread * prior.spread);
    };
    for (size_t i = 0; i < axes.size(); ++i) {
      const std::vector<Value>& values = axes[i].values;
      const bool ordered = values.size() > 2 && !std::ranges::any_of(values, &Value::is_word);
      axes_.push_back({static_cast<int>(values.size()), ordered ? 1.0F / (values.size() - 1) : 0});
      set_prior(2 * i, kSmooth);
      set_prior(2 * i + 1, ordered ? kJump : kUnordered);
    }
    set_prior(centre_.size() - 1, kNoise);
    logs_ = centre_;
    momentum_ = energy_ = ArrayXf::Zero(logs_.size());
  }

  void Fit(const std::vector<Point>& points, const std::vector<double>& values, int steps) {
    values_ = Eigen::Map<const Eigen::VectorXd>(values.data(), values.size()).cast<float>();
    const std::vector<Point> observed(points.begin(), points.begin() + values.size());
    for (int step = 0; step < steps; ++step) {
      const ArrayXXf distances = Condition(observed);
      Climb(Gradient(observed, distances));
    }
    Condition(points);
  }

  std::vector<Prediction> Predict(const std::vector<Point>& points) const {
    MatrixXf whitened = Covariance(Distances(points));
    cholesky_.matrixL().solveInPlace(whitened);
    std::vector<Prediction> predictions;
    for (Index i = 0; i < whitened.cols(); ++i) {
      const float unexplained = std::max(1 - whitened.col(i).squaredNorm(), 1e-6F);
      predictions.push_back(
          {mean_ + whitened.col(i).dot(residuals_), std::sqrt(variance_ * unexplained)});
    }
    return predictions;
  }

 private:
  struct Axis {
    int size;
    float step;  // between neighbouring values; 0 where they have no order
  };

  static MatrixXf Covariance(const ArrayXXf& distances) {
    return (1 + distances) * (-distances).exp();
  }

  // From each fitted point (rows) to each of `points`, times the Matérn kernel's root of three.
  ArrayXXf Distances(const std::vector<Point>& points) const {
    ArrayXXf squares = ArrayXXf::Zero(fitted_, points.size());
    for (size_t j = 0; j < points.size(); ++j) {
      for (size_t i = 0; i < axes_.size(); ++i) squares.col(j) += terms_[i].col(points[j][i]);
    }
    return (3 * squares).sqrt();
  }

  // Makes the posterior for the present hyperparameters, and returns the points' distances.
  ArrayXXf Condition(const std::vector<Point>& points) {
    const ArrayXf weights = logs_.exp();
    fitted_ = points.size();
    terms_.resize(axes_.size());
    for (size_t i = 0; i < axes_.size(); ++i) {
      terms_[i].resize(fitted_, axes_[i].size);
      for (int value = 0; value < axes_[i].size; ++value) {
        for (Index p = 0; p < fitted_; ++p) {
          const float gap = (points[p][i] - value) * axes_[i].step;
          terms_[i](p, value) =
              points[p][i] == value ? 0 : weights[2 * i] * gap * gap + weights[2 * i + 1];
        }
      }
    }
    ArrayXXf distances = Distances(points);
    MatrixXf covariance = Covariance(distances);
    covariance.diagonal().array() += weights[weights.size() - 1] + kJitter;
    cholesky_.compute(covariance);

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
    return distances;
  }

  // Of the log posterior, by the hyperparameters' logarithms.
  ArrayXf Gradient(const std::vector<Point>& points, const ArrayXXf& distances) const {
    MatrixXf inverse = MatrixXf::Identity(fitted_, fitted_);
    cholesky_.solveInPlace(inverse);
    const VectorXf pull = inverse * (values_.array() - mean_).matrix();
    const ArrayXXf by_covariance = (pull * pull.transpose() / variance_ - inverse) / 2;
    const ArrayXXf by_square = by_covariance * -1.5F * (-distances).exp();

    ArrayXf gradient = ArrayXf::Zero(logs_.size());
    ArrayXf place(fitted_);
    for (size_t i = 0; i < axes_.size(); ++i) {
      for (Index p = 0; p < fitted_; ++p) place[p] = points[p][i];
      for (Index p = 0; p < fitted_; ++p) {
        const auto steps = (place - place[p]).square();
        gradient[2 * i] += (by_square.col(p) * steps).sum() * axes_[i].step * axes_[i].step;
        gradient[2 * i + 1] += (by_square.col(p) * steps.min(1.0F)).sum();
      }
    }
    gradient[gradient.size() - 1] = by_covariance.matrix().trace();
    return gradient * logs_.exp() - precision_ * (logs_ - centre_);
  }

  void Climb(const ArrayXf& gradient) {
    constexpr float kRate = 0.15F;
    constexpr float kReach = 5;  // keeps the covariance well conditioned
    momentum_ = 0.5F * momentum_ + 0.5F * gradient;
    energy_ = 0.9F * energy_ + 0.1F * gradient.square();
    logs_ += kRate * momentum_ / (energy_.sqrt() + 0.1F);
    logs_ = logs_.max(centre_ - kReach).min(centre_ + kReach);
  }

  std::vector<Axis> axes_;

  // For each axis the smooth weight and the jump, and last the noise.
  ArrayXf centre_;
  ArrayXf precision_;
  ArrayXf logs_;
  ArrayXf momentum_;
  ArrayXf energy_;

  VectorXf values_;
  Index fitted_ = 0;
  std::vector<ArrayXXf> terms_;  // an axis's part of the square: fitted point by value
  Eigen::LLT<MatrixXf> cholesky_;
  VectorXf residuals_;  // whitened; zero for a pending point
  float mean_ = 0;
  float variance_ = 0;
};

GaussianProcess::GaussianProcess(const std::vector<Space::Axis>& axes)
    : model_(std::make_unique<Model>(axes)) {}
GaussianProcess::GaussianProcess(GaussianProcess&&) noexcept = default;
GaussianProcess::~GaussianProcess() = default;

void GaussianProcess::Fit(const std::vector<Point>& points, const std::vector<double>& values,
                          int steps) {
  model_->Fit(points, values, steps);
}

std::vector<GaussianProcess::Prediction> GaussianProcess::Predict(
    const std::vector<Point>& points) const {
  return model_->Predict(points);
}

}  // namespace hone
