#include "tuner/noise.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>

#include "absl/strings/str_cat.h"
#include "tuner/statistics.h"

namespace hone {

RunQueue RunQueue::Of(pid_t pid) {
  RunQueue total;
  std::error_code error;
  std::filesystem::directory_iterator task(absl::StrCat("/proc/", pid, "/task"), error);
  for (; !error && task != end(task); task.increment(error)) {
    double running_ns = 0;
    double waiting_ns = 0;
    std::ifstream(task->path() / "schedstat") >> running_ns >> waiting_ns;
    total.running += running_ns / 1e9;
    total.waiting += waiting_ns / 1e9;
    total.longest_wait = std::max(total.longest_wait, waiting_ns / 1e9);
  }
  return total;
}

NoiseGauge::Ticks NoiseGauge::Ticks::Now() {
  std::string label;
  double user = 0, nice = 0, system = 0, other = 0, stolen = 0;
  std::ifstream("/proc/stat") >> label >> user >> nice >> system >> other >> other >> other >>
      other >> stolen;
  return {user + nice + system, stolen};
}

double NoiseGauge::Noise(bool on_host) const {
  const double waited = wait_shares_.empty() ? 0 : Quantile(wait_shares_, 0.75);
  if (!on_host) return waited;
  // A tick is 10 ms, so the first may be only rounding.
  const Ticks now = Ticks::Now();
  return std::max(waited, (now.stolen - start_.stolen - 1) / (now.busy - start_.busy + 1));
}

}  // namespace hone
