// Signs that other work is disturbing the timings.

#ifndef HONE_TUNER_NOISE_H_
#define HONE_TUNER_NOISE_H_

#include <sys/types.h>

#include <vector>

namespace hone {

// Noise is the share by which a timing may be too long. Up to this much is a quiet machine's.
inline constexpr double kQuietNoise = 0.15;

// What the kernel has counted for a process's threads, in seconds.
struct RunQueue {
  static RunQueue Of(pid_t pid);

  double running = 0;       // summed
  double waiting = 0;       // ready to run but without a core; summed
  double longest_wait = 0;  // of any one thread
};

// Gathers the evidence from its making on.
class NoiseGauge {
 public:
  // For one timing: how long the worker waited for the device, over how long it worked.
  void Add(double wait_share) { wait_shares_.push_back(wait_share); }

  // The wait that a quarter of the timings had; or, for work on the host's cores, the share of
  // their time that a hypervisor gave to other machines, if that is more.
  double Noise(bool on_host) const;

 private:
  struct Ticks {
    static Ticks Now();

    double busy = 0;
    double stolen = 0;
  };

  Ticks start_ = Ticks::Now();
  std::vector<double> wait_shares_;
};

}  // namespace hone

#endif  // HONE_TUNER_NOISE_H_
