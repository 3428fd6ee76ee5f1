// Gaussian process regression.

#ifndef HONE_TUNER_SEARCH_GAUSSIAN_PROCESS_H_
#define HONE_TUNER_SEARCH_GAUSSIAN_PROCESS_H_

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <vector>

namespace hone {

// Predicts a value in about [0, 1] from features, and learns how much each feature matters. In a
// matrix of inputs, a row is a point and a column is a feature. Gaps in a feature count up to 1, so
// whole numbers serve as labels that are all equally far apart.
class GaussianProcess {
 public:
  // What is believed of a feature before any fit.
  struct Prior {
    float weight = 0;           // a gap of 1 multiplies two values' correlation by exp(-weight)
    float slope = 0;            // of the values' trend along the feature
    float slope_deviation = 0;  // in units of the values' own deviation
  };
  struct Prediction {
    Eigen::ArrayXf mean;
    Eigen::ArrayXf deviation;
  };

  // `freedom` is the prior deviation of the weights' logarithms.
  GaussianProcess(const std::vector<Prior>& priors, float freedom);

  // `values` belong to the first rows of `inputs`, and there is at least one. The other rows await
  // theirs: they lower the uncertainty around them and leave the mean alone. The weights move
  // `steps` steps on from where the last fit left them.
  void Fit(const Eigen::MatrixXf& inputs, const std::vector<float>& values, int steps);

  Prediction Predict(const Eigen::MatrixXf& inputs) const;
  // Cheaper than Predict.
  Eigen::ArrayXf Mean(const Eigen::MatrixXf& inputs) const;

 private:
  // Of each input (rows) with each fitted point. The covariance adds the trends to the correlation.
  Eigen::MatrixXf Correlation(const Eigen::MatrixXf& inputs) const;
  Eigen::MatrixXf Covariance(const Eigen::MatrixXf& inputs) const;
  // Makes the posterior for the present weights.
  void Condition();
  // Of the log posterior, by the weights' logarithms.
  Eigen::ArrayXf Gradient() const;
  void Climb(const Eigen::ArrayXf& gradient);

  float freedom_;

  // One element for each feature.
  Eigen::VectorXf slopes_;
  Eigen::VectorXf slope_variances_;
  Eigen::ArrayXf prior_log_weights_;
  Eigen::ArrayXf log_weights_;
  Eigen::ArrayXf momentum_;
  Eigen::ArrayXf energy_;

  Eigen::MatrixXf inputs_;
  Eigen::VectorXf values_;  // less their expected trend
  Eigen::LLT<Eigen::MatrixXf> cholesky_;
  Eigen::VectorXf coefficients_;  // of each fitted point in the mean; zero for a pending one
  float mean_ = 0;
  float variance_ = 0;
};

}  // namespace hone

#endif  // HONE_TUNER_SEARCH_GAUSSIAN_PROCESS_H_
