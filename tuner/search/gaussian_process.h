// A Gaussian process over the points of one space.

#ifndef HONE_TUNER_SEARCH_GAUSSIAN_PROCESS_H_
#define HONE_TUNER_SEARCH_GAUSSIAN_PROCESS_H_

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <vector>

#include "kernels/core/space.h"
#include "tuner/search/search.h"

namespace hone {

// It learns how much each parameter matters and how noisy the values are, which lie in [0, 1].
class GaussianProcess {
 public:
  struct Prediction {
    double mean = 0;
    double deviation = 0;
  };

  // `freedom` is the prior deviation of the hyperparameters' logarithms.
  GaussianProcess(const std::vector<Space::Axis>& axes, float freedom);

  // `values` belong to the first of `points`, and there is at least one. The other points await
  // theirs: they lower the uncertainty around them and leave the mean alone. The hyperparameters
  // move `steps` steps on from where the last fit left them.
  void Fit(const std::vector<Point>& points, const std::vector<double>& values, int steps);

  std::vector<Prediction> Predict(const std::vector<Point>& points) const;

 private:
  // Of each fitted point (rows) with each of `points`.
  Eigen::MatrixXf Correlation(const std::vector<Point>& points) const;
  // Makes the posterior for the present hyperparameters, and returns the points' correlation.
  Eigen::MatrixXf Condition(const std::vector<Point>& points);
  // Of the log posterior, by the hyperparameters' logarithms.
  Eigen::ArrayXf Gradient(const std::vector<Point>& points,
                          const Eigen::MatrixXf& correlation) const;
  void Climb(const Eigen::ArrayXf& gradient);

  std::vector<Eigen::ArrayXXf> value_gaps_;  // for each axis: value by value

  const float freedom_;

  // Each axis's weight, and last the noise.
  Eigen::ArrayXf centre_;
  Eigen::ArrayXf logs_;
  Eigen::ArrayXf momentum_;
  Eigen::ArrayXf energy_;

  Eigen::VectorXf values_;
  Eigen::Index fitted_ = 0;
  std::vector<Eigen::ArrayXXf> gaps_;  // for each axis: fitted point by value
  Eigen::LLT<Eigen::MatrixXf> cholesky_;
  Eigen::VectorXf residuals_;  // whitened; zero for a pending point
  float mean_ = 0;
  float variance_ = 0;
};

}  // namespace hone

#endif  // HONE_TUNER_SEARCH_GAUSSIAN_PROCESS_H_
