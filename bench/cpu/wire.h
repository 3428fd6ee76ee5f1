// What hone-bench and a peer's process say to each other over the peer's standard input, a socket.
//
// hone-bench sends a Request and the inputs, and the peer sends a Greeting. After that hone-bench
// sends numbers of calls as int64_t. The peer answers each with the microseconds of one call, as a
// double; or, for 0, with its output.

#ifndef HONE_BENCH_CPU_WIRE_H_
#define HONE_BENCH_CPU_WIRE_H_

#include <sys/socket.h>

#include <cstdint>

namespace hone::bench {

enum class Element { kF32, kF16, kBf16, kU8 };

struct Request {
  Element element = Element::kF32;
  int threads = 1;
  int64_t input_bytes[3] = {};
  int64_t output_bytes = 0;

  bool is_softmax = false;
  int64_t outer = 0, width = 0, inner = 0;
  bool log = false;
  float input_scale = 1;  // for kU8; a softmax's output has a scale of 1/256

  // Every product of the batch has an A and a B of its own.
  int64_t batch = 0, m = 0, n = 0, k = 0;
  bool transpose_a = false, transpose_b = false;
  bool constant_b = false;  // it may be packed beforehand

  // With `bits`, B is N x K codes, each in an int8_t, and a third input is its N x groups f32
  // scales. A is kF32 or kU8, the batch is 1, and the output is f32.
  int bits = 0;
  int64_t group = 0, groups = 0;
  bool rounds_a = false;   // a permission
  int input_zero = 0;      // for kU8
  int64_t copies = 1;      // of the packed B, which the calls use in turn
  int64_t cold_bytes = 0;  // that a call moves, or 0 if they may stay in a cache
};

struct Greeting {
  bool supported = false;
  bool output_is_f32 = false;  // whatever the element
  char version[64] = {};
};

inline bool Send(int socket, const void* data, int64_t bytes) {
  for (int64_t done = 0, step = 0; done < bytes; done += step) {
    step = send(socket, static_cast<const char*>(data) + done, bytes - done, MSG_NOSIGNAL);
    if (step <= 0) return false;
  }
  return true;
}

inline bool Receive(int socket, void* data, int64_t bytes) {
  for (int64_t done = 0, step = 0; done < bytes; done += step) {
    step = recv(socket, static_cast<char*>(data) + done, bytes - done, MSG_WAITALL);
    if (step <= 0) return false;
  }
  return true;
}

}  // namespace hone::bench

#endif  // HONE_BENCH_CPU_WIRE_H_
