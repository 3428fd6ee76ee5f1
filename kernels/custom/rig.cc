#include "kernels/custom/rig.h"

#include <algorithm>

#include "base/status.h"
#include "kernels/custom/contents.h"
#include "kernels/custom/user_family.h"

namespace hone::custom {

absl::StatusOr<std::unique_ptr<Rig>> Rig::Create(const Problem& problem, Device& device) {
  const auto& family = static_cast<const UserFamily&>(*problem.families().at(0).family);
  std::unique_ptr<Rig> self(new Rig(family.instance(), device));
  for (const Instance::Array& array : family.instance().arrays) {
    Slot& slot = self->slots_.emplace_back();
    HONE_ASSIGN_OR_RETURN(slot.guarded, verify::Guarded::Create(device, array.spec.bytes()));
    HONE_ASSIGN_OR_RETURN(slot.start, device.Allocate(array.spec.bytes()));
    self->operands_.outputs.push_back(&slot.guarded.buffer());
  }
  return self;
}

absl::Status Rig::StartWithFill(size_t index) {
  Slot& slot = slots_[index];
  if (slot.starts_with_fill) return absl::OkStatus();
  const auto& [argument, spec, is_as_baseline] = instance_.arrays[index];
  HONE_ASSIGN_OR_RETURN(const Bytes fill,
                        ContentsOf(instance_, *argument, argument->fill, spec.shape[0]));
  slot.starts_with_fill = true;
  slot.is_restored = false;
  return slot.start->Write(0, fill);
}

absl::Status Rig::Load() {
  for (size_t i = 0; i < slots_.size(); ++i) {
    HONE_RETURN_IF_ERROR(StartWithFill(i));
    const auto& [argument, spec, is_as_baseline] = instance_.arrays[i];
    if (!argument->reference || slots_[i].expected) continue;
    HONE_ASSIGN_OR_RETURN(slots_[i].expected,
                          ContentsOf(instance_, *argument, *argument->reference, spec.shape[0]));
  }
  return absl::OkStatus();
}

absl::Status Rig::Restore() {
  for (const Slot& slot : slots_) {
    if (!slot.is_restored)
      HONE_RETURN_IF_ERROR(slot.guarded.buffer().CopyFrom(0, *slot.start, 0, slot.start->size()));
  }
  return absl::OkStatus();
}

absl::StatusOr<double> Rig::Run(Plan& plan) {
  HONE_RETURN_IF_ERROR(Restore());
  HONE_ASSIGN_OR_RETURN(const double time, plan.Run(operands_));
  for (size_t i = 0; i < slots_.size(); ++i) {
    Slot& slot = slots_[i];
    const Argument& argument = *instance_.arrays[i].argument;
    HONE_RETURN_IF_ERROR(slot.guarded.Check(argument.name));
    if (slot.has_changed) continue;
    HONE_ASSIGN_OR_RETURN(slot.is_restored, verify::Holds(slot.guarded.buffer(), *slot.start));
    slot.has_changed = !slot.is_restored;
    if (slot.has_changed && !argument.is_written)
      return DataLoss("it wrote to ", argument.name, ", which is ReadOnly");
  }
  return time;
}

absl::StatusOr<double> Rig::Check(Plan& plan, bool adopts) {
  HONE_RETURN_IF_ERROR(Load());
  HONE_ASSIGN_OR_RETURN(const double time, Run(plan));
  for (size_t i = 0; i < slots_.size(); ++i) {
    Slot& slot = slots_[i];
    const Buffer& output = slot.guarded.buffer();
    const bool sets_it = adopts && instance_.arrays[i].is_as_baseline;
    if (!sets_it && !slot.expected) continue;
    if (!sets_it && slot.accepted) {
      HONE_ASSIGN_OR_RETURN(const bool same, verify::Holds(output, *slot.accepted));
      if (same) continue;
    }
    Bytes got(output.size());
    HONE_RETURN_IF_ERROR(output.Read(0, absl::MakeSpan(got)));
    if (sets_it) {
      slot.expected = std::move(got);
    } else {
      HONE_RETURN_IF_ERROR(CompareContents(*instance_.arrays[i].argument, *slot.expected, got));
    }
    HONE_ASSIGN_OR_RETURN(slot.accepted, verify::Clone(device_, output));
  }
  return time;
}

absl::StatusOr<double> Rig::Time(Plan& plan, int64_t calls) {
  bool feeds_back = false;
  for (size_t i = 0; i < slots_.size(); ++i)
    feeds_back |= slots_[i].has_changed && instance_.arrays[i].argument->is_read;
  if (!feeds_back) return plan.RunAll(std::vector(calls, operands_));
  double total = 0;
  for (int64_t call = 0; call < calls; ++call) {
    HONE_RETURN_IF_ERROR(Restore());
    HONE_ASSIGN_OR_RETURN(const double time, plan.Run(operands_));
    total += time;
  }
  return total;
}

absl::StatusOr<double> Rig::Serve(Plan& plan, absl::Span<const size_t> given,
                                  absl::Span<std::byte> data) {
  const auto next = [&](const Slot& slot) {
    return std::exchange(data, data.subspan(slot.start->size())).first(slot.start->size());
  };
  for (const size_t index : given) {
    Slot& slot = slots_.at(index);
    slot.starts_with_fill = slot.is_restored = false;
    HONE_RETURN_IF_ERROR(slot.start->Write(0, next(slot)));
  }
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (std::ranges::count(given, i) == 0) HONE_RETURN_IF_ERROR(StartWithFill(i));
  }
  HONE_ASSIGN_OR_RETURN(const double time, Run(plan));
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (instance_.arrays[i].argument->is_output)
      HONE_RETURN_IF_ERROR(slots_[i].guarded.buffer().Read(0, next(slots_[i])));
  }
  return time;
}

}  // namespace hone::custom
