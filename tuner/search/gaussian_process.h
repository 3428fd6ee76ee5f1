// A Gaussian process over the points of one space.

#ifndef HONE_TUNER_SEARCH_GAUSSIAN_PROCESS_H_
#define HONE_TUNER_SEARCH_GAUSSIAN_PROCESS_H_

#include <memory>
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
  GaussianProcess(GaussianProcess&&) noexcept;
  ~GaussianProcess();

  // `values` belong to the first of `points`, and there is at least one. The other points await
  // theirs: they lower the uncertainty around them and leave the mean alone. The hyperparameters
  // move `steps` steps on from where the last fit left them.
  void Fit(const std::vector<Point>& points, const std::vector<double>& values, int steps);

  std::vector<Prediction> Predict(const std::vector<Point>& points) const;

 private:
  class Model;  // keeps Eigen out of this header
  std::unique_ptr<Model> model_;
};

}  // namespace hone

#endif  // HONE_TUNER_SEARCH_GAUSSIAN_PROCESS_H_
