// Bayesian optimisation of speed.

#ifndef HONE_TUNER_SEARCH_MODEL_SEARCH_H_
#define HONE_TUNER_SEARCH_MODEL_SEARCH_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "tuner/search/search.h"

namespace hone {

std::unique_ptr<Search> MakeModelSearch(std::vector<Area> areas, uint64_t seed);

}  // namespace hone

#endif  // HONE_TUNER_SEARCH_MODEL_SEARCH_H_
