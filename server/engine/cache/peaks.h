// The measured limits of devices, which the cache keeps for its reports.

#ifndef HONE_SERVER_ENGINE_CACHE_PEAKS_H_
#define HONE_SERVER_ENGINE_CACHE_PEAKS_H_

#include "absl/status/statusor.h"
#include "db/records.h"
#include "server/engine/context.h"

namespace hone {

// The dtype whose peak bounds the problem. One with no products is bound by memory alone.
DType PeakDType(const Problem& problem);

// Takes the device for a fraction of a second, at most once in ten minutes, and saves the result if
// the cache can be written.
absl::StatusOr<db::Peak> MeasurePeak(EngineContext& context, ManagedDevice& managed, DType dtype);

// Measures it only if the cache has none.
absl::Status EnsurePeak(EngineContext& context, ManagedDevice& managed, DType dtype);

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_CACHE_PEAKS_H_
