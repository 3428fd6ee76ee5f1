// Between the protocol's messages and the engine's types.

#ifndef HONE_SERVER_HANDLERS_CONVERSIONS_H_
#define HONE_SERVER_HANDLERS_CONVERSIONS_H_

#include "absl/status/statusor.h"
#include "hone/v1/cache.pb.h"
#include "hone/v1/serving.pb.h"
#include "hone/v1/tuning.pb.h"
#include "server/engine/engine.h"

namespace hone::server {

// An enum value that this version does not know is INVALID_ARGUMENT.
absl::StatusOr<DType> FromProto(v1::DType dtype);
absl::StatusOr<TuneMode> FromProto(v1::TuneMode mode);
absl::StatusOr<Budget> FromProto(const v1::Budget& budget);
absl::StatusOr<CacheFilter> FromProto(const v1::Filter& filter);
absl::StatusOr<EntryRef> FromProto(const v1::EntryRef& ref);
absl::StatusOr<ExportFormat> FromProto(v1::ExportFormat format);
SweepRequest FromProto(const v1::Sweep& sweep);

v1::DType ToProto(DType dtype);
v1::Origin ToProto(Origin origin);
v1::Device ToProto(const DeviceInfo& device);
v1::TuneProgress ToProto(const TuneProgress& progress);
v1::TuneResult ToProto(const Tuned& tuned);
v1::Job ToProto(const db::Job& job);
v1::Task ToProto(const db::Task& task);
v1::Entry ToProto(const CacheEntry& entry);
v1::Trial ToProto(const EntryDetails::Trial& shown);
v1::Miss ToProto(const Miss& miss);

}  // namespace hone::server

#endif  // HONE_SERVER_HANDLERS_CONVERSIONS_H_
