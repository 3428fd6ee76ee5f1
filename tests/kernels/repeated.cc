#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "tests/kernels/harness.h"

namespace hone::testing {
namespace {

absl::StatusOr<std::unique_ptr<Buffer>> Repeat(Device& device, const Bytes& pattern, int64_t size) {
  HONE_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> buffer, device.Allocate(size));
  HONE_RETURN_IF_ERROR(buffer->Write(0, pattern));
  for (int64_t done = std::ssize(pattern); done < size; done *= 2) {
    HONE_RETURN_IF_ERROR(buffer->CopyFrom(done, *buffer, 0, std::min(done, size - done)));
  }
  return buffer;
}

// A repeat's bits may depend on its alignment, so each is compared with the last few that passed.
absl::Status CheckRepeats(const Problem& small, absl::Span<const Expected> expected,
                          const Buffer& output) {
  const int64_t period = small.outputs()[0].bytes();
  Bytes chunk(period * CeilDiv(1 << 24, period));
  std::vector<Bytes> passed;
  for (int64_t at = 0; at < output.size(); at += period) {
    const int64_t inside = at % std::ssize(chunk);
    if (inside == 0) {
      HONE_RETURN_IF_ERROR(output.Read(at, absl::MakeSpan(chunk).subspan(0, output.size() - at)));
    }
    const Bytes repeat(chunk.begin() + inside, chunk.begin() + inside + period);
    const auto same = [&](const Bytes& old) {
      return !std::memcmp(old.data(), repeat.data(), period);
    };
    if (std::ranges::any_of(passed, same)) continue;
    HONE_RETURN_IF_ERROR(Compare(small.dtype(), expected, repeat));
    if (passed.size() == 64) passed.clear();
    passed.push_back(repeat);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckRepeated(Device& device, const Problem& small, const Problem& large) {
  if (large.bytes_moved() > device.info().memory_bytes / 2) {
    return absl::ResourceExhaustedError("the device has too little memory");
  }
  std::mt19937_64 random(1);
  const std::vector<Bytes> inputs = RandomInputs(small, random);
  const std::vector<Expected> expected = small.op().reference(small, inputs)[0];
  std::vector<std::unique_ptr<Buffer>> buffers;
  Operands operands;
  for (size_t i = 0; i < inputs.size(); ++i) {
    HONE_ASSIGN_OR_RETURN(buffers.emplace_back(),
                          Repeat(device, inputs[i], large.inputs()[i].bytes()));
    operands.inputs.push_back(buffers.back().get());
  }
  HONE_ASSIGN_OR_RETURN(const auto output, device.Allocate(large.outputs()[0].bytes()));
  operands.outputs = {output.get()};

  for (const Family* family : FamiliesFor(large, device.info())) {
    const Config config = Guesses(*family, large, device.info()).front();
    HONE_RETURN_IF_ERROR(output->Fill(0, output->size(), std::byte{0x7b}));
    HONE_ASSIGN_OR_RETURN(const auto plan, MakePlan(large, config, device));
    absl::Status status = plan->Run(operands).status();
    if (status.ok()) status = CheckRepeats(small, expected, *output);
    if (!status.ok())
      return {status.code(), absl::StrCat(config.ToString(), ": ", status.message())};
  }
  return absl::OkStatus();
}

}  // namespace hone::testing
