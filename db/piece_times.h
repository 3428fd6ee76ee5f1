// How long pieces of users' models took in another runtime, with hone's kernels and with its own.

#ifndef HONE_DB_PIECE_TIMES_H_
#define HONE_DB_PIECE_TIMES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "db/records.h"
#include "db/store.h"

namespace hone::db {

// One problem in one run of a model. It goes when the problem's entry does, and is not exported.
struct PieceTime {
  Subject subject;
  Stamp stamp;
  std::string config;
  std::string runtime;  // such as "ONNX Runtime 1.32.0"
  std::string pattern;  // of the nodes, which the runtime's provider takes or leaves together
  std::string run;      // names the model and its sizes
  std::string nodes;    // names them
  int64_t count = 0;    // of calls in the run, which the next two are the sums of
  double own_us = 0, rival_us = 0;
  double before_us = 0, after_us = 0;  // the whole run, without hone and with it
};

// Each replaces any of the same problem, runtime, pattern and run.
absl::Status RecordPieceTimes(Store& store, absl::Span<const PieceTime> times);

// The latest first.
absl::StatusOr<std::vector<PieceTime>> ListPieceTimes(const Store& store);

}  // namespace hone::db

#endif  // HONE_DB_PIECE_TIMES_H_
