// Runs tuned kernels inside the caller's process, with no daemon. Link hone::engine.
//
//   auto engine = hone::engine::Engine::Open({});
//   auto problem = hone::engine::Problem::Softmax({64, 1000});
//   std::vector<float> x(64000), y(64000);
//   auto served = engine->Run(*problem, {x}, y);
//
// Every class here is a handle: cheap to copy, safe from any thread, and free to end in any order.
// Later versions add fields to the ends of the structs, so name the fields that you set.

#ifndef HONE_EMBED_INCLUDE_HONE_ENGINE_H_
#define HONE_EMBED_INCLUDE_HONE_ENGINE_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "absl/status/statusor.h"

namespace hone::engine {

// Sizes in NumPy's order. All data is dense and row-major.
using Shape = std::vector<int64_t>;

enum class DType {
  kF32,
  kF16,
  kBf16,
  kQasymm8,
  kQasymm8Signed,
  kQs8,
  kQs16,
  kBool,
  kU8,
  kI8,
  kI32
};

// The fields are the command line's options of the same names.
struct SoftmaxOptions {
  DType dtype = DType::kF32;
  int64_t axis = -1;
  double beta = 1;
  bool log = false;
  std::optional<double> scale;
  std::optional<int64_t> zero_point;
  std::optional<int64_t> frac_bits;
};

// activation(alpha * A @ B + beta * bias)
struct MatmulOptions {
  DType dtype = DType::kF32;
  std::optional<Shape> bias_shape;
  double alpha = 1;
  double beta = 1;
  bool transpose_a = false;
  bool transpose_b = false;
  std::string activation;  // such as "gelu" or "leaky_relu:0.1"
  bool input_3d = false;
  std::optional<int64_t> output_depth;
  bool tf32 = false;
  bool constant_b = false;  // a B that is a Tensor is then packed once, and not on every call
};

// A stored integer q means scale * (q - zero_point).
struct Quantization {
  double scale = 1;
  int zero_point = 0;
};

// An operator with its shapes and options, checked, and without data.
class Problem {
 public:
  // INVALID_ARGUMENT names the shape or option at fault.
  static absl::StatusOr<Problem> Softmax(Shape x, const SoftmaxOptions& options = {});
  static absl::StatusOr<Problem> Matmul(Shape a, Shape b, const MatmulOptions& options = {});

  // Any operator, as the command line states it: "matmul --shape 128x3072x768 --dtype f16".
  static absl::StatusOr<Problem> Parse(const std::string& text);
  std::string ToString() const;

  DType dtype() const;  // that it computes in
  const Shape& output_shape() const;
  size_t output_bytes() const;
  std::optional<Quantization> output_quantization() const;  // for an integer dtype

 private:
  friend class Engine;
  struct State;
  explicit Problem(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

// The caller's memory, borrowed for one call: a pointer and a count of bytes, or a vector, array or
// span of any plain element type.
template <typename Void>
struct BasicMemory {
  BasicMemory(Void* start, size_t count) : data(start), bytes(count) {}

  template <
      typename Range, typename Pointer = decltype(std::data(std::declval<Range&>())),
      typename = std::enable_if_t<std::is_convertible_v<Pointer, Void*> &&
                                  std::is_trivially_copyable_v<std::remove_pointer_t<Pointer>>>>
  BasicMemory(Range&& range)  // NOLINT(google-explicit-constructor)
      : data(std::data(range)), bytes(std::size(range) * sizeof(*std::data(range))) {}

  Void* data;
  size_t bytes;
};
using Memory = BasicMemory<void>;
using ConstMemory = BasicMemory<const void>;

// Data that stays on a device, and never changes. Its memory is freed with its last copy.
class Tensor {
 public:
  const std::string& device() const;
  DType dtype() const;
  const Shape& shape() const;
  size_t bytes() const;

  // The same data under another shape with as many elements.
  absl::StatusOr<Tensor> Reshaped(Shape shape) const;

  // `to` must have exactly bytes().
  absl::Status Download(Memory to) const;

 private:
  friend class Engine;
  struct State;
  explicit Tensor(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

// An input of a problem. A Tensor must have the dtype and shape that the problem gives that
// operand, and memory its byte count.
class Operand {
 public:
  Operand(Tensor tensor) : tensor_(std::move(tensor)) {}  // NOLINT(google-explicit-constructor)
  Operand(const void* data, size_t bytes) : memory_(data, bytes) {}
  Operand(ConstMemory memory) : memory_(memory) {}  // NOLINT(google-explicit-constructor)

  template <typename Range, typename = decltype(std::data(std::declval<const Range&>()))>
  Operand(const Range& range) : memory_(range) {}  // NOLINT(google-explicit-constructor)

 private:
  friend class Engine;

  ConstMemory memory_ = {nullptr, 0};
  std::optional<Tensor> tensor_;
};

struct Options {
  // Empty is honed's default: $HONE_CACHE, else hone/cache.db in the user's cache folder.
  std::filesystem::path cache;

  // Never tunes or writes. The cache must exist, and may be on a read-only mount.
  bool read_only = false;

  // Loads no OpenCL or CUDA driver into the process.
  bool cpu_only = false;

  // As honed does: tunes what was missed, and takes up the cache's unfinished jobs, while the
  // hardware is idle. Otherwise a miss is only recorded, for `hone cache misses`.
  bool background_tuning = false;

  // Empty is the hone-worker that was installed with this library, else one beside the program.
  std::filesystem::path worker;
};

struct Device {
  std::string id;  // "cpu", "opencl:0", …
  std::string name;
  std::string driver;
  bool is_gpu = false;
};

struct RunOptions {
  // An id, "gpu" or "auto": the device of the Tensor operands; else the fastest, if the problem is
  // tuned on all; else a GPU; else "cpu".
  std::string device = "auto";
  std::string config;     // forced, unless empty
  bool tune_now = false;  // on a miss, tunes before it runs
};

// Where a config came from, in order of precedence.
enum class Origin { kForced, kPinned, kTuned, kStale, kNearest, kDefault };

// "forced", "pinned", "tuned", "stale", "nearest" or "default".
const char* NameOf(Origin origin);

struct Served {
  std::string device;
  std::string config;
  Origin origin = Origin::kDefault;
  double kernel_us = 0;  // without copies to and from the device; 0 from Explain
};

struct Kept {
  Tensor tensor;
  Served served;
};

enum class Effort { kRapid, kNormal, kExhaustive };

// The fields are the options of `hone tune`.
struct TuneOptions {
  std::string device = "auto";
  Effort effort = Effort::kNormal;
  std::optional<int64_t> trials;
  std::optional<double> seconds;
  std::vector<std::string> families;  // empty for all
  uint64_t seed = 0;

  // As a sweep does: earlier trials count, so a problem that has had this budget is left alone.
  bool resume = false;

  // Polled on the calling thread. True ends the call with CANCELLED, and keeps its trials.
  std::function<bool()> cancelled;

  bool force = false;
};

struct Tuned {
  std::string device;
  std::string config;
  double kernel_us = 0;
  double default_us = 0;
  int64_t trials = 0;  // run by this call
  bool noisy = false;  // other work disturbed the timings
};

// Any number of engines and daemons on one host may share a cache. Calls block. An unknown device
// is NOT_FOUND, and a problem that does not fit is RESOURCE_EXHAUSTED.
class Engine {
 public:
  // FAILED_PRECONDITION for a cache that is corrupt, foreign or newer, which is left untouched.
  static absl::StatusOr<Engine> Open(const Options& options = {});

  std::vector<Device> devices() const;  // "cpu" first

  // On "cpu" the kernel works in the caller's memory, with no copy. `output` must have exactly the
  // problem's output_bytes(), and overlap no input. Memory must be aligned for its elements.
  absl::StatusOr<Served> Run(const Problem& problem, const std::vector<Operand>& inputs,
                             Memory output, const RunOptions& options = {}) const;

  // The same, but the result stays on the device.
  absl::StatusOr<Kept> RunAndKeep(const Problem& problem, const std::vector<Operand>& inputs,
                                  const RunOptions& options = {}) const;

  // Copies `data`. "auto" is a GPU if there is one.
  absl::StatusOr<Tensor> Upload(ConstMemory data, DType dtype, Shape shape,
                                const std::string& device = "auto") const;

  // What would serve. Runs and records nothing.
  absl::StatusOr<Served> Explain(const Problem& problem, const RunOptions& options = {}) const;

  // Candidates run in hone-worker processes, so none can harm the caller.
  absl::StatusOr<Tuned> Tune(const Problem& problem, const TuneOptions& options = {}) const;

 private:
  struct State;
  explicit Engine(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

// Takes the process's warnings of trouble that fails no call, such as a cached config that turned
// out wrong, one at a time and from any thread. Empty restores the default, standard error.
void SetWarningHandler(std::function<void(const std::string&)> handler);

}  // namespace hone::engine

#endif  // HONE_EMBED_INCLUDE_HONE_ENGINE_H_
