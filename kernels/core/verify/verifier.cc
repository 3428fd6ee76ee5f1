#include "kernels/core/verify/verifier.h"

#include <algorithm>
#include <limits>
#include <random>
#include <utility>

#include "base/status.h"

namespace hone {

absl::StatusOr<std::unique_ptr<Verifier>> Verifier::Create(const Problem& problem, Device& device,
                                                           uint64_t seed) {
  std::unique_ptr<Verifier> self(new Verifier(device));
  for (const TensorSpec& result : problem.outputs()) {
    HONE_ASSIGN_OR_RETURN(self->outputs_.emplace_back(),
                          verify::Guarded::Create(device, result.bytes()));
  }

  std::mt19937_64 random(seed);
  HONE_ASSIGN_OR_RETURN(std::vector<verify::Case> cases,
                        problem.op().cases(problem, device, random));
  for (verify::Case& test : cases) {
    Loaded& loaded = self->cases_.emplace_back(Loaded{.test = std::move(test)});
    loaded.accepted.resize(problem.outputs().size());
    for (const auto& input : loaded.test.inputs) {
      HONE_ASSIGN_OR_RETURN(loaded.originals.emplace_back(), verify::Clone(device, *input));
    }
  }
  return self;
}

absl::StatusOr<double> Verifier::Check(Plan& plan) {
  double shortest = std::numeric_limits<double>::infinity();
  for (Loaded& loaded : cases_) {
    Operands operands;
    for (const auto& input : loaded.test.inputs) operands.inputs.push_back(input.get());
    for (const verify::Guarded& output : outputs_) operands.outputs.push_back(&output.buffer());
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
  for (const verify::Guarded& output : outputs_) HONE_RETURN_IF_ERROR(output.Check("its output"));
  for (size_t i = 0; i < loaded.originals.size(); ++i) {
    HONE_ASSIGN_OR_RETURN(bool same, verify::Holds(*loaded.test.inputs[i], *loaded.originals[i]));
    if (!same) return DataLoss("it wrote to an input");
  }
  return absl::OkStatus();
}

absl::Status Verifier::CheckOutput(Loaded& loaded, size_t index) {
  const Buffer& output = outputs_[index].buffer();
  std::unique_ptr<Buffer>& accepted = loaded.accepted[index];
  // Comparing on the device spares reading the output back.
  if (accepted) {
    HONE_ASSIGN_OR_RETURN(bool same, output.Equals(0, *accepted, 0, output.size()));
    if (same) return absl::OkStatus();
  }
  HONE_RETURN_IF_ERROR(loaded.test.checks.at(index)(output));
  if (loaded.test.exact && !accepted) {
    HONE_ASSIGN_OR_RETURN(accepted, verify::Clone(device_, output));
  }
  return absl::OkStatus();
}

}  // namespace hone
