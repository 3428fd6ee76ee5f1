// Describes the points of one area to a model.

#ifndef HONE_TUNER_SEARCH_FEATURES_H_
#define HONE_TUNER_SEARCH_FEATURES_H_

#include <Eigen/Core>
#include <cstddef>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "kernels/core/space.h"
#include "tuner/search/gaussian_process.h"
#include "tuner/search/scores.h"
#include "tuner/search/search.h"

namespace hone {

// Each parameter gives up to three features: its value as a label, its place in the order, and
// whether it is a power of two. Each source gives one more: the point's score there.
class Features {
 public:
  // Of `sources`, only what they hold for `area` becomes a feature.
  Features(const Space& space, const std::vector<ResultsByArea>& sources, size_t area);

  // One for each feature.
  const std::vector<GaussianProcess::Prior>& priors() const { return priors_; }

  // A row for each point.
  Eigen::MatrixXf Of(const std::vector<Point>& points) const;

  // The point whose score the priors expect to be highest. There must be one.
  const Point& Likeliest(const std::vector<Point>& points) const;

 private:
  struct ParameterFeature {
    size_t axis = 0;
    Eigen::ArrayXf by_value;
  };
  struct SourceFeature {
    absl::flat_hash_map<Point, float> scores;
    GaussianProcess model;  // stands in for the scores that the source lacks
  };

  void AddParameter(size_t axis, const std::vector<Value>& values);
  SourceFeature FitSource(const std::vector<TimedPoint>& results, const ScoreScale& scale) const;
  Eigen::MatrixXf OfParameters(const std::vector<Point>& points) const;

  std::vector<ParameterFeature> parameters_;
  std::vector<SourceFeature> sources_;
  std::vector<GaussianProcess::Prior> priors_;
};

}  // namespace hone

#endif  // HONE_TUNER_SEARCH_FEATURES_H_
