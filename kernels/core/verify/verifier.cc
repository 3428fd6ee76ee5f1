#include "kernels/core/verify/verifier.h"

#include <algorithm>
#include <limits>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace hone {
namespace {

constexpr int64_t kGuardBytes = 16 * Buffer::kSliceAlignment;
constexpr std::byte kGuardByte{0xC3};

absl::Status ExpectEqual(const Buffer& buffer, int64_t offset, const Buffer& original,
                         absl::string_view fault) {
  if (original.size() == 0) return absl::OkStatus();
  HONE_ASSIGN_OR_RETURN(bool equal, buffer.Equals(offset, original, 0, original.size()));
  return equal ? absl::OkStatus() : absl::DataLossError(fault);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Verifier>> Verifier::Create(const Problem& problem, Device& device,
                                                           uint64_t seed) {
  std::unique_ptr<Verifier> self(new Verifier(device));
  const int64_t bytes = problem.output_bytes();
  HONE_ASSIGN_OR_RETURN(self->guard_, device.Upload(Bytes(kGuardBytes, kGuardByte)));
  HONE_ASSIGN_OR_RETURN(self->arena_, device.Allocate(bytes + 2 * kGuardBytes));
  HONE_RETURN_IF_ERROR(self->arena_->Fill(0, self->arena_->size(), kGuardByte));
  HONE_ASSIGN_OR_RETURN(self->output_, self->arena_->Slice(kGuardBytes, bytes));

  std::mt19937_64 random(seed);
  const auto make_cases = problem.softmax() ? verify::SoftmaxCases : verify::MatmulCases;
  HONE_ASSIGN_OR_RETURN(std::vector<verify::Case> cases, make_cases(problem, device, random));
  for (verify::Case& test : cases) {
    Loaded& loaded = self->cases_.emplace_back(Loaded{.test = std::move(test)});
    for (const auto& input : loaded.test.inputs) {
      HONE_ASSIGN_OR_RETURN(loaded.originals.emplace_back(), self->Clone(*input));
    }
  }
  return self;
}

absl::StatusOr<double> Verifier::Check(Plan& plan) {
  double shortest = std::numeric_limits<double>::infinity();
  for (Loaded& loaded : cases_) {
    Operands operands{.output = output_.get()};
    std::ranges::transform(loaded.test.inputs, operands.inputs.begin(),
                           [](const auto& input) { return input.get(); });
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
  HONE_RETURN_IF_ERROR(output_->Fill(0, output_->size(), loaded.test.poison));
  HONE_ASSIGN_OR_RETURN(double time, plan.Run(operands));
  absl::Status status = CheckSurroundings(loaded);
  if (status.ok()) status = CheckOutput(loaded);
  if (absl::IsDataLoss(status)) {
    return absl::DataLossError(absl::StrCat("on ", loaded.test.name, ", ", status.message()));
  }
  HONE_RETURN_IF_ERROR(status);
  return time;
}

absl::Status Verifier::CheckSurroundings(const Loaded& loaded) const {
  HONE_RETURN_IF_ERROR(ExpectEqual(*arena_, 0, *guard_, "it wrote before its output"));
  HONE_RETURN_IF_ERROR(ExpectEqual(*arena_, kGuardBytes + output_->size(), *guard_,
                                   "it wrote past the end of its output"));
  for (size_t i = 0; i < loaded.originals.size(); ++i) {
    HONE_RETURN_IF_ERROR(
        ExpectEqual(*loaded.test.inputs[i], 0, *loaded.originals[i], "it wrote to an input"));
  }
  return absl::OkStatus();
}

absl::Status Verifier::CheckOutput(Loaded& loaded) {
  // Comparing on the device spares reading the output back.
  if (loaded.accepted) {
    HONE_ASSIGN_OR_RETURN(bool same, output_->Equals(0, *loaded.accepted, 0, output_->size()));
    if (same) return absl::OkStatus();
  }
  HONE_RETURN_IF_ERROR(loaded.test.check(*output_));
  if (loaded.test.exact && !loaded.accepted) {
    HONE_ASSIGN_OR_RETURN(loaded.accepted, Clone(*output_));
  }
  return absl::OkStatus();
}

}  // namespace hone
