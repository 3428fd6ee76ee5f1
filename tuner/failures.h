// The failures of one tuning, grouped by their cause.

#ifndef HONE_TUNER_FAILURES_H_
#define HONE_TUNER_FAILURES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "kernels/core/config.h"

namespace hone {

class Failures {
 public:
  struct Group {
    int64_t count = 0;
    std::string reason;  // of the first, on one line: of a compiler's log, the first error
    Config first;
  };

  void Add(const Config& config, const absl::Status& failure);

  // The largest first.
  const std::vector<Group>& groups() const { return groups_; }

  // A line for each of the largest few, each after a line feed.
  std::string ToString() const;

 private:
  std::vector<Group> groups_;
};

// A failure's reason on one line.
std::string FirstError(absl::string_view reason);

}  // namespace hone

#endif  // HONE_TUNER_FAILURES_H_
