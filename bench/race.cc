#include "bench/race.h"

#include <algorithm>
#include <functional>

#include "base/status.h"
#include "kernels/attention/reference.h"
#include "kernels/core/catalog.h"
#include "kernels/core/verify/elements.h"
#include "kernels/core/verify/verifier.h"
#include "kernels/matmul/quantized/quantized.h"
#include "kernels/matmul/reference.h"
#include "kernels/softmax/reference.h"
#include "tuner/statistics.h"
#include "tuner/stopwatch.h"

namespace hone::bench {
namespace {

// A turn is this long, unless one call is longer.
constexpr double kTurnMicroseconds = 5000;
constexpr double kMaxCalls = 2000;

// One that is this many times slower than the best rival gets three turns only.
constexpr double kOutclassed = 1.5;

// Random inputs for hone and the peers, and the float64 results at places all over the output.
class Sample {
 public:
  explicit Sample(const Problem& problem) : dtype_(problem.outputs()[0].dtype) {
    std::mt19937_64 random(1);
    for (const TensorSpec& input : problem.inputs()) {
      inputs_.push_back(verify::UniformElements(input, input.bytes() / SizeOf(input.dtype),
                                                problem.form<Attention>() ? 2 : 4, random));
    }
    if (problem.variant() == kQuantizedVariant) RoundScalesToF16(problem);
    const Softmax* softmax = problem.form<Softmax>();
    const Attention* a = problem.form<Attention>();
    const int64_t length = softmax ? softmax->width : a ? a->value_depth : 1;
    const int64_t count = ElementCount(problem.outputs()[0].shape) / length;
    const int64_t draws = a ? 50 : std::clamp<int64_t>(200000 / length, 3, 1000);
    for (int64_t draw = 0; draw < draws; ++draw) {
      const int64_t index = draw == 0 ? 0 : draw == 1 ? count - 1 : random() % count;
      if (softmax) {
        Expect(index / softmax->inner * length * softmax->inner + index % softmax->inner,
               softmax->inner, ReferenceSoftmaxRow(problem, inputs_, index));
      } else if (a) {
        const int64_t i = index % a->queries, h = index / a->queries % a->heads,
                      b = index / a->queries / a->heads;
        Expect(a->y.At(b, h, i), 1, ReferenceAttentionRow(problem, inputs_, b, h, i));
      } else {
        Expected element = ReferenceMatmulElement(problem, inputs_, index);
        // A library may round before its activation, and may take GELU's tanh form for the exact.
        if (MatmulOf(problem).activation.kind != Activation::kIdentity)
          element.allowed += 0.02 * std::abs(element.value) + 1e-3;
        Expect(index, 1, {element});
      }
    }
  }

  const std::vector<Bytes>& inputs() const { return inputs_; }

  absl::Status Check(PeerRun& run) const {
    HONE_ASSIGN_OR_RETURN(const Bytes output, run.Output());
    for (const auto& [index, expected] : expected_) {
      const double got = LoadElement(dtype_, output.data(), index);
      if (expected.Accepts(got)) continue;
      return DataLoss("element ", index, " is ", got, ", not ", expected.value);
    }
    return absl::OkStatus();
  }

 private:
  void Expect(int64_t at, int64_t step, const std::vector<Expected>& elements) {
    for (const Expected& element : elements)
      expected_.emplace_back(std::exchange(at, at + step), element);
  }

  // ggml stores them so.
  void RoundScalesToF16(const Problem& problem) {
    const size_t input = QuantizedOf(problem).scales.input;
    const TensorSpec& spec = problem.inputs()[input];
    std::byte* scales = inputs_[input].data();
    for (int64_t i = 0; i < ElementCount(spec.shape); ++i) {
      std::byte half[2];
      StoreElement(DType::kF16, LoadElement(spec.dtype, scales, i), half, 0);
      StoreElement(spec.dtype, LoadElement(DType::kF16, half, 0), scales, i);
    }
  }

  DType dtype_;
  std::vector<Bytes> inputs_;
  std::vector<std::pair<int64_t, Expected>> expected_;
};

struct Runner {
  absl::Status TakeTurn() {
    if (times.empty()) {
      HONE_ASSIGN_OR_RETURN(timing.microseconds, time(2));
    }
    const auto calls =
        static_cast<int64_t>(std::clamp(kTurnMicroseconds / timing.microseconds, 1.0, kMaxCalls));
    // Sleeping threads take a while to wake and to spread over the cores.
    if (calls > 1) HONE_RETURN_IF_ERROR(time(calls / 2).status());
    HONE_ASSIGN_OR_RETURN(times.emplace_back(), time(calls));
    timing.microseconds = Median(times);
    return absl::OkStatus();
  }

  Timing timing;
  std::function<absl::StatusOr<double>(int64_t calls)> time;
  std::unique_ptr<PeerRun> peer;
  std::vector<double> times;
};

absl::Status TakeTurns(std::vector<Runner>& runners, int rounds) {
  double best_rival = 0;
  for (int round = 0; round < rounds; ++round) {
    double best_now = 1e300;
    for (Runner& runner : runners) {
      Timing& timing = runner.timing;
      const bool is_rival = timing.kind == Timing::Kind::kLibrary;
      if (!timing.fault.empty()) continue;
      if (is_rival && round >= 3 && timing.microseconds > kOutclassed * best_rival) continue;
      if (const absl::Status status = runner.TakeTurn(); !status.ok()) {
        if (timing.kind == Timing::Kind::kHone) return status;
        timing.fault = std::string(status.message());
      } else if (is_rival) {
        best_now = std::min(best_now, timing.microseconds);
      }
    }
    best_rival = best_now;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::unique_ptr<Plan>>> VerifiedPlans(
    const Problem& problem, Device& device, absl::Span<const Entrant> entrants) {
  HONE_ASSIGN_OR_RETURN(const auto verifier, Verifier::Create(problem, device, 1));
  std::vector<std::unique_ptr<Plan>> plans;
  for (const Entrant& entrant : entrants) {
    HONE_ASSIGN_OR_RETURN(plans.emplace_back(), MakePlan(entrant.other ? *entrant.other : problem,
                                                         entrant.config, device));
    if (entrant.other != nullptr) continue;
    if (const absl::Status status = verifier->Check(*plans.back()).status(); !status.ok()) {
      return absl::Status(status.code(),
                          absl::StrCat(entrant.config.ToString(), ": ", status.message()));
    }
  }
  return plans;
}

}  // namespace

absl::StatusOr<std::vector<Timing>> Race(const Problem& problem, Device& device,
                                         absl::Span<const Entrant> entrants,
                                         absl::Span<const std::unique_ptr<Peer>> peers,
                                         int rounds) {
  HONE_ASSIGN_OR_RETURN(const auto plans, VerifiedPlans(problem, device, entrants));
  const Sample sample(problem);
  HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Stopwatch> common,
                        Stopwatch::Create(problem, device, sample.inputs()));
  const int64_t copies = device.info().is_gpu ? 1 : Stopwatch::SetsFor(problem, device.info());
  std::vector<Runner> runners;
  for (size_t i = 0; i < entrants.size(); ++i) {
    const Entrant& entrant = entrants[i];
    std::shared_ptr<Stopwatch> stopwatch = common;
    if (entrant.other != nullptr) {
      HONE_ASSIGN_OR_RETURN(stopwatch, Stopwatch::Create(*entrant.other, device));
    }
    runners.push_back({{entrant.other ? Timing::Kind::kYardstick : Timing::Kind::kHone,
                        entrant.name, entrant.config.ToString()},
                       [&, i, stopwatch](int64_t calls) -> absl::StatusOr<double> {
                         HONE_RETURN_IF_ERROR(stopwatch->Use(*plans[i]));
                         // A peer always gets an untimed call, and the stopwatch gives none to one.
                         // If the weights rotate, it gets one on each copy.
                         if (calls == 1 || copies > 1)
                           HONE_RETURN_IF_ERROR(stopwatch->Time(copies).status());
                         return stopwatch->Time(calls);
                       }});
  }
  for (const auto& peer : peers) {
    absl::StatusOr<std::unique_ptr<PeerRun>> run = peer->Load(problem, sample.inputs());
    if (absl::IsUnimplemented(run.status())) continue;
    Runner& runner = runners.emplace_back();
    runner.timing = {peer->is_yardstick() ? Timing::Kind::kYardstick : Timing::Kind::kLibrary,
                     peer->name(), peer->way()};
    absl::Status status = run.status();
    if (status.ok()) status = (*run)->Time(1).status();
    if (status.ok() && !peer->is_yardstick()) status = sample.Check(**run);
    if (!status.ok()) {
      runner.timing.fault = std::string(status.message());
      continue;
    }
    runner.peer = *std::move(run);
    runner.time = std::bind_front(&PeerRun::Time, runner.peer.get());
  }
  HONE_RETURN_IF_ERROR(TakeTurns(runners, rounds));
  std::vector<Timing> timings;
  for (const Runner& runner : runners) timings.push_back(runner.timing);
  return timings;
}

}  // namespace hone::bench
