// What a tuner and its worker say to each other: one packet each way for a request.

#ifndef HONE_TUNER_WORKER_PROTOCOL_H_
#define HONE_TUNER_WORKER_PROTOCOL_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/descriptor.h"

namespace hone::worker {

// The worker's end of the socket. It sends one reply unasked, once it is tied to its parent's life.
inline constexpr int kSocket = 3;

// A worker keeps this many of the plans that it was last asked about.
inline constexpr int kKeptPlans = 16;

struct Request {
  enum Verb : int32_t {
    kProbe,     // replies with the device's local memory, and its features as text
    kSelfTest,  // as Device::SelfTest
    kLimits,    // text: a dtype. Replies with bytes a second, and then flops
    kOpen,      // text: a problem; file: its UserCode's. Drops everything about the one before
    kLoad,      // makes the data for kVerify, and with calls > 0 for kTime too
    kBuild,     // text: a config, as in the next two
    kVerify,    // replies with the microseconds of one run
    kTime,      // replies with their mean over `calls` calls, and then Stopwatch::waited_us
    kAdopt,     // as kVerify, for the config whose outputs the others must match
    kServe,     // text: a config, then on each line a place for Rig::Serve; file: its data
  };
  Verb verb = kOpen;
  std::string text;
  int64_t calls = 0;
  int file = -1;
};

struct Answer {
  double first = 0;
  double second = 0;
  std::string text;
};
using Reply = absl::StatusOr<Answer>;

// False, or nothing, once the other side is gone. An error's message arrives as short ASCII.
bool SendRequest(int socket, const Request& request);
bool SendReply(int socket, const Reply& reply);
std::optional<Request> ReceiveRequest(int socket, Descriptor& file);
std::optional<Reply> ReceiveReply(int socket);

}  // namespace hone::worker

#endif  // HONE_TUNER_WORKER_PROTOCOL_H_
