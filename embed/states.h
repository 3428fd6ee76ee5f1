// What the handles of hone/engine.h hold.

#ifndef HONE_EMBED_STATES_H_
#define HONE_EMBED_STATES_H_

#include <memory>

#include "hone/engine.h"
#include "server/engine/engine.h"

namespace hone::engine {

// The public enums list the same values in the same order as the inner ones.
template <typename To, typename From>
constexpr To Counterpart(From value) {
  return static_cast<To>(value);
}
static_assert(Counterpart<hone::DType>(DType::kI32) == hone::DType::kI32);
static_assert(Counterpart<hone::Origin>(Origin::kDefault) == hone::Origin::kDefault);
static_assert(Counterpart<hone::Effort>(Effort::kExhaustive) == hone::Effort::kExhaustive);

struct Problem::State {
  static absl::StatusOr<Problem> Wrap(absl::StatusOr<hone::Problem> problem);

  hone::Problem problem;
};

struct Tensor::State {
  std::shared_ptr<hone::Engine> engine;  // which must outlive `data`
  std::shared_ptr<const ResidentTensor> data;
  Shape shape;
};

struct Engine::State {
  // Checks the operands. The request has no output yet.
  absl::StatusOr<ChainRequest> RequestFor(const Problem& problem,
                                          const std::vector<Operand>& inputs,
                                          const RunOptions& options) const;
  Tensor Wrap(std::shared_ptr<const ResidentTensor> data) const;

  std::shared_ptr<hone::Engine> engine;
  TuneMode on_miss = TuneMode::kNever;
};

}  // namespace hone::engine

#endif  // HONE_EMBED_STATES_H_
