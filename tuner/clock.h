// The clock that budgets and pauses are measured on.

#ifndef HONE_TUNER_CLOCK_H_
#define HONE_TUNER_CLOCK_H_

#include <chrono>

namespace hone {

// Since an arbitrary moment. Never goes back.
inline double SteadySeconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace hone

#endif  // HONE_TUNER_CLOCK_H_
