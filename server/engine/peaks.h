// The measured limits of devices, which the cache keeps for its reports.

#ifndef HONE_SERVER_ENGINE_PEAKS_H_
#define HONE_SERVER_ENGINE_PEAKS_H_

#include "absl/status/statusor.h"
#include "db/records.h"
#include "server/engine/core.h"

namespace hone {

// The dtype whose peak bounds the problem. Softmax is bound by memory, whatever its dtype.
DType PeakDType(const Problem& problem);

// From the cache, or else measured now, in a fraction of a second, and saved if it can be.
absl::StatusOr<db::Peak> PeakFor(Core& core, Station& station, const Problem& problem);

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_PEAKS_H_
