#include "kernels/core/verify/verifier.h"

#include <algorithm>
#include <limits>
#include <random>
#include <utility>

#include "base/status.h"

namespace hone {
namespace {

constexpr int64_t kGuardBytes = 16 * Buffer::kSliceAlignment;
constexpr std::byte kGuardByte{0xC3};

absl::Status ExpectEqual(const Buffer& buffer, int64_t offset, const Buffer& original,
                         absl::string_view fault) {
  if (original.size() == 0) return absl::OkStatus();
  HONE_ASSIGN_OR_RETURN(bool equal, buffer.Equals(offset, original, 0, original.size()));
  return equal ? absl::OkStatus() : DataLoss(fault);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Verifier>> Verifier::Create(const Problem& problem, Device& device,
                                                           uint64_t seed) {
  std::unique_ptr<Verifier> self(new Verifier(device));
  HONE_ASSIGN_OR_RETURN(self->guard_, device.Upload(Bytes(kGuardBytes, kGuardByte)));
  for (const TensorSpec& result : problem.outputs()) {
    auto& [arena, slice] = self->outputs_.emplace_back();
    HONE_ASSIGN_OR_RETURN(arena, device.Allocate(result.bytes() + 2 * kGuardBytes));
    HONE_RETURN_IF_ERROR(arena->Fill(0, arena->size(), kGuardByte));
    HONE_ASSIGN_OR_RETURN(slice, arena->Slice(kGuardBytes, result.bytes()));
  }

  std::mt19937_64 random(seed);
  HONE_ASSIGN_OR_RETURN(std::vector<verify::Case> cases,
                        problem.op().cases(problem, device, random));
  for (verify::Case& test : cases) {
    Loaded& loaded = self->cases_.emplace_back(Loaded{.test = std::move(test)});
    loaded.accepted.resize(problem.outputs().size());
    for (const auto& input : loaded.test.inputs) {
      HONE_ASSIGN_OR_RETURN(loaded.originals.emplace_back(), self->Clone(*input));
    }
  }
  return self;
}

absl::StatusOr<double> Verifier::Check(Plan& plan) {
  double shortest = std::numeric_limits<double>::infinity();
  for (Loaded& loaded : cases_) {
    Operands operands;
    for (const auto& input : loaded.test.inputs) operands.inputs.push_back(input.get());
    for (const Output& output : outputs_) operands.outputs.push_back(output.slice.get());
    HONE_ASSIGN_OR_RETURN(double time, Run(plan, operands, loaded));
    shortest = std::min(shortest, time);

    // A caller may or may not prepare a constant input, so both ways have to be right.
    HONE_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> prepared, plan.Prepare(operands));
    if (!prepared) continue;
    operands.prepared = prepared.get();
    HONE_ASSIGN_OR_RETURN(time, Run(plan, operands, loaded));
    shortest = std::min(shortest, time);
  }
  return shortest;
}

absl::StatusOr<std::unique_ptr<Buffer>> Verifier::Clone(const Buffer& buffer) {
  HONE_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> copy, device_.Allocate(buffer.size()));
  if (buffer.size() > 0) HONE_RETURN_IF_ERROR(copy->CopyFrom(0, buffer, 0, buffer.size()));
  return copy;
}

absl::StatusOr<double> Verifier::Run(Plan& plan, const Operands& operands, Loaded& loaded) {
  for (Buffer* output : operands.outputs) {
    HONE_RETURN_IF_ERROR(output->Fill(0, output->size(), loaded.test.poison));
  }
  HONE_ASSIGN_OR_RETURN(double time, plan.Run(operands));
  absl::Status status = CheckSurroundings(loaded);
  for (size_t i = 0; i < outputs_.size() && status.ok(); ++i) status = CheckOutput(loaded, i);
  if (absl::IsDataLoss(status)) return DataLoss("on ", loaded.test.name, ", ", status.message());
  HONE_RETURN_IF_ERROR(status);
  return time;
}

absl::Status Verifier::CheckSurroundings(const Loaded& loaded) const {
  for (const auto& [arena, slice] : outputs_) {
    HONE_RETURN_IF_ERROR(ExpectEqual(*arena, 0, *guard_, "it wrote before its output"));
    HONE_RETURN_IF_ERROR(ExpectEqual(*arena, kGuardBytes + slice->size(), *guard_,
                                     "it wrote past the end of its output"));
  }
  for (size_t i = 0; i < loaded.originals.size(); ++i) {
    HONE_RETURN_IF_ERROR(
        ExpectEqual(*loaded.test.inputs[i], 0, *loaded.originals[i], "it wrote to an input"));
  }
  return absl::OkStatus();
}

absl::Status Verifier::CheckOutput(Loaded& loaded, size_t index) {
  const Buffer& output = *outputs_[index].slice;
  std::unique_ptr<Buffer>& accepted = loaded.accepted[index];
  // Comparing on the device spares reading the output back.
  if (accepted) {
    HONE_ASSIGN_OR_RETURN(bool same, output.Equals(0, *accepted, 0, output.size()));
    if (same) return absl::OkStatus();
  }
  HONE_RETURN_IF_ERROR(loaded.test.checks.at(index)(output));
  if (loaded.test.exact && !accepted) {
    HONE_ASSIGN_OR_RETURN(accepted, Clone(output));
  }
  return absl::OkStatus();
}

}  // namespace hone
