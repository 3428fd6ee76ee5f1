// Strategies for choosing the next config to try.

#ifndef HONE_TUNER_SEARCH_SEARCH_H_
#define HONE_TUNER_SEARCH_SEARCH_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <random>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "kernels/core/config.h"
#include "kernels/core/space.h"

namespace hone {

// A config, as the index of its value on each axis.
using Point = std::vector<int>;

struct TimedPoint {
  Point point;
  std::optional<double> time;  // nothing for a failure
};
using ResultsByArea = std::vector<std::vector<TimedPoint>>;

// One family's part of a search.
struct Area {
  Space space;

  // Every valid point, sorted, where they are known as a list and not by constraints.
  std::vector<Point> listed;
};

// Never proposes a config twice, nor one that was claimed or observed. Any number of proposals may
// await their results. The same seed and results give the same proposals. Configs that lie outside
// every area are ignored.
class Search {
 public:
  struct Timing {
    Config config;
    std::optional<double> time;  // as for Observe
  };

  virtual ~Search() = default;

  // Hands over a source: any number of timings of the same kernels on one other device, or at one
  // other size. Call it once for each source, before the first Propose. Each may have its own unit
  // of time. Configs that are not valid here are ignored. Only the model search uses sources.
  void LearnFrom(absl::Span<const Timing> timings);

  // These valid configs are proposed first, in order.
  void StartFrom(std::vector<Config> configs);

  // Nothing once every config is taken.
  std::optional<Config> Propose();

  // Takes a config that the caller chose itself.
  void Claim(const Config& config);

  // Nothing for a config that failed. Times are positive, in any one unit.
  void Observe(const Config& config, std::optional<double> time);

 protected:
  struct Choice {
    size_t area = 0;
    Point point;
  };
  struct Visit : TimedPoint {
    bool pending = true;
  };

  Search(std::vector<Area> areas, uint64_t seed);

  // A valid point that is not taken.
  virtual std::optional<Choice> Choose() = 0;

  const std::vector<Area>& areas() const { return areas_; }
  const std::vector<Visit>& visits(size_t area) const { return records_[area].visits; }
  const std::vector<ResultsByArea>& sources() const { return sources_; }
  bool Taken(size_t area, const Point& point) const;
  bool Valid(size_t area, const Point& point) const;
  std::optional<Choice> Locate(const Config& config) const;

  // A valid point that is not taken, drawn uniformly; nothing if none is left. Successive draws
  // differ, as far as the area's size allows.
  std::optional<Point> Draw(size_t area);

  std::mt19937_64& random() { return random_; }

 private:
  struct Record {
    std::vector<Visit> visits;
    absl::flat_hash_map<Point, size_t> positions;  // in `visits`
    std::vector<Point> deck;                       // a shuffled sample of the area
    bool deck_is_whole = false;
    size_t next_card = 0;
  };

  Visit& Take(const Choice& choice);
  void Deal(size_t area);

  const std::vector<Area> areas_;
  std::vector<Record> records_;
  std::vector<ResultsByArea> sources_;
  std::deque<Config> starts_;
  std::mt19937_64 random_;
};

// "model", "random" or "exhaustive"; INVALID_ARGUMENT for any other name.
absl::StatusOr<std::unique_ptr<Search>> MakeSearch(absl::string_view name, std::vector<Area> areas,
                                                   uint64_t seed);

// Bayesian optimisation of speed.
std::unique_ptr<Search> MakeModelSearch(std::vector<Area> areas, uint64_t seed);

}  // namespace hone

#endif  // HONE_TUNER_SEARCH_SEARCH_H_
