// How problems, devices and configs are named in the cache.

#ifndef HONE_TUNER_CACHE_KEYS_H_
#define HONE_TUNER_CACHE_KEYS_H_

#include "db/records.h"
#include "kernels/core/config.h"
#include "kernels/core/device.h"
#include "kernels/core/problem.h"

namespace hone {

db::Subject SubjectOf(const Problem& problem, const DeviceInfo& device);

// The digest is empty for a family that this build lacks.
db::Stamp StampOf(const Problem& problem, const Config& config, const DeviceInfo& device);

// Owns what it needs. Nothing of an unknown family is current.
db::IsCurrent CurrentOn(const DeviceInfo& device, const Problem& problem);

// The same for any driver.
db::IsCurrent CurrentAnywhere(const Problem& problem);

}  // namespace hone

#endif  // HONE_TUNER_CACHE_KEYS_H_
