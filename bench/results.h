// What a benchmark run measured.

#ifndef HONE_BENCH_RESULTS_H_
#define HONE_BENCH_RESULTS_H_

#include <map>
#include <string>
#include <vector>

#include "kernels/core/device.h"
#include "kernels/core/problem.h"

namespace hone::bench {

inline constexpr char kTuned[] = "tuned";
inline constexpr char kUntuned[] = "untuned";

// A row of this name is timed again beside each later row of its operator, as a yardstick.
inline constexpr char kPlain[] = "plain";

// The yardstick that only reads as many bytes as a cold problem moves.
inline constexpr char kRead[] = "read";

struct Timing {
  enum class Kind { kHone, kLibrary, kYardstick };

  Kind kind = Kind::kHone;
  std::string name;    // a peer's; or kTuned, kUntuned, a family's or a config
  std::string config;  // or a peer's way
  double microseconds = 0;
  std::string fault;  // why there is no time
};

struct Row {
  // The fastest of that name, or of the libraries. Null if none has a time.
  const Timing* Find(const std::string& name) const;
  const Timing* FastestLibrary() const;

  // The tuned time, or with no tuning the untuned one.
  const Timing& Hone() const;

  // Hone's time as a multiple of the kPlain yardstick's, or 0.
  double RelativeToPlain() const;

  // kRead's time, or else the least that the device's limits allow, as a share of hone's.
  double ShareOfLimit() const;
  const char* Limit() const;  // "FMA", "copy" or kRead

  std::string name;
  Problem problem;
  DeviceLimits limits;
  std::vector<Timing> timings;
};

// Speed ratios of hone to a peer, over the rows of a group that both ran.
struct Summary {
  std::string group;  // "matmul", "matmul f16" or "matmul 4-bit"
  std::string hone;   // kTuned or kUntuned
  std::string peer;   // or "fastest"
  int rows = 0;
  double geometric_mean = 0;
  double floor = 0;
  int won = 0;
};

struct Results {
  std::vector<Summary> Summaries() const;

  DeviceInfo device;
  std::map<std::string, std::string> peer_versions;  // of those that ran
  std::vector<Row> rows;
};

}  // namespace hone::bench

#endif  // HONE_BENCH_RESULTS_H_
