// A processor that runs kernels, and its memory.

#ifndef HONE_KERNELS_CORE_DEVICE_H_
#define HONE_KERNELS_CORE_DEVICE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "kernels/core/dtype.h"

namespace hone {

enum class Backend { kCpu, kOpenCl, kCuda };

struct DeviceInfo {
  // The hardware model, which is the device's part of a cache key.
  std::string Model() const;
  // What version 0.1.0 called it, which lacks the `generation`.
  std::string ReleasedModel() const;

  std::string id;  // "cpu", "opencl:0", "cuda:0", …
  Backend backend = Backend::kCpu;
  bool is_gpu = false;  // false for every device that runs on the host's cores
  std::string vendor;
  std::string name;
  std::string driver;
  int compute_units = 1;   // on the CPU, the threads that this process may use
  std::string isa;         // the CPU's best instruction set, or a GPU's architecture if known
  std::string generation;  // of the host's cores, whose name may stand for many: model and caches
  std::string location;    // a GPU's UUID or PCI address, if its driver tells
  bool exclusive = false;  // one process at a time can open it

  int64_t memory_bytes = 0;
  int64_t max_buffer_bytes = 0;
  int64_t l1_bytes = 0;  // CPU only, a core
  int64_t l2_bytes = 0;  // CPU only, a core
  int64_t last_level_cache_bytes = 0;

  std::vector<std::string> isas;  // CPU only: every usable instruction set, best first

  // For OpenCL and CUDA.
  int64_t max_work_group = 0;
  int64_t local_memory_bytes = 0;

  std::set<std::string> features;  // capabilities that are known to work
};

// Memory on a device. It must not outlive the device.
class Buffer {
 public:
  // Slices start at multiples of this.
  static constexpr int64_t kSliceAlignment = 4096;

  virtual ~Buffer() = default;

  virtual int64_t size() const = 0;

  // The bytes themselves on `cpu`; null on other devices.
  virtual std::byte* host_data() const = 0;

  // Its contents went with a context that the device had to rebuild, so every use of it fails.
  virtual bool lost() const { return false; }

  // Both return once the copy is done. The range must lie inside the buffer. The defaults use
  // host_data.
  virtual absl::Status Write(int64_t offset, absl::Span<const std::byte> bytes);
  virtual absl::Status Read(int64_t offset, absl::Span<std::byte> bytes) const;

  // These work on the device, at any alignment, and return when done. `other` is a buffer of the
  // same device, or this one; only Equals allows the ranges to overlap. The defaults use host_data.
  virtual absl::Status Fill(int64_t offset, int64_t size, std::byte value);
  virtual absl::Status CopyFrom(int64_t offset, const Buffer& other, int64_t other_offset,
                                int64_t size);
  virtual absl::StatusOr<bool> Equals(int64_t offset, const Buffer& other, int64_t other_offset,
                                      int64_t size) const;

  // A view that must not outlive this buffer, which must not be a slice itself.
  virtual absl::StatusOr<std::unique_ptr<Buffer>> Slice(int64_t offset, int64_t size);
};

// Host memory that belongs to someone else, as a buffer of `cpu`.
class HostView : public Buffer {
 public:
  HostView(std::byte* data, int64_t size) : data_(data), size_(size) {}

  int64_t size() const override { return size_; }
  std::byte* host_data() const override { return data_; }

 private:
  std::byte* const data_;
  const int64_t size_;
};

// The most that a device was seen to do.
struct DeviceLimits {
  double bytes_per_second = 0;  // a large copy, counting bytes read and written
  double flops = 0;             // multiply-adds from registers, counting two each
};

// Safe from any thread. Kernels of one device run one at a time.
class Device {
 public:
  virtual ~Device() = default;

  // The first call may have to probe the device, which takes seconds.
  virtual const DeviceInfo& info() const = 0;

  // The same at once, but `features` and `local_memory_bytes` may fall short.
  virtual const DeviceInfo& unprobed() const { return info(); }

  // Uninitialised. `bytes` may be 0. RESOURCE_EXHAUSTED if it does not fit.
  virtual absl::StatusOr<std::unique_ptr<Buffer>> Allocate(int64_t bytes) = 0;

  // Measures for a fraction of a second, with the fastest arithmetic that `dtype` can use.
  virtual absl::StatusOr<DeviceLimits> MeasureLimits(DType dtype) = 0;

  // Whether it has failed and, when asked just now or within the last second, did not come back.
  virtual bool IsDown() { return false; }

  // Opens it now, and not at its first use.
  virtual absl::Status Wake() { return absl::OkStatus(); }

  // Closes it until its next use, unless it holds a buffer or is at work.
  virtual void Vacate() {}

  // Builds and runs a kernel that is too simple to be at fault.
  virtual absl::Status SelfTest() { return absl::OkStatus(); }

  // Frees the scratch memory that it keeps between calls.
  virtual void FreeScratch() {}

  // Allocate, then Write.
  absl::StatusOr<std::unique_ptr<Buffer>> Upload(absl::Span<const std::byte> bytes);
};

}  // namespace hone

#endif  // HONE_KERNELS_CORE_DEVICE_H_
