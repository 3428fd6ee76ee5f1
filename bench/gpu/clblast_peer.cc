// CLBlast's f32 matmul as it is shipped, on hone's own context and queue.

#include "kernels/backends/opencl/burst.h"
// The OpenCL version is chosen above.
#include <clblast.h>

#include "base/status.h"
#include "bench/forms.h"
#include "bench/peer.h"
#include "kernels/backends/opencl/opencl_device.h"
#include "kernels/matmul/matmul.h"
#include "tuner/stopwatch.h"

namespace hone::bench {
namespace {

class ClBlastRun final : public PeerRun {
 public:
  ClBlastRun(opencl::OpenClDevice& device, Problem problem)
      : device_(device), problem_(std::move(problem)) {}

  absl::Status Load(absl::Span<const Bytes> inputs) {
    HONE_RETURN_IF_ERROR(device_.Use([&](opencl::Context& context) {
      context_ = context.shared_from_this();
      queue_ = context.queue()();
      return absl::OkStatus();
    }));
    sets_.resize(Stopwatch::SetsFor(problem_, device_.info()));
    for (auto& [a, b, c] : sets_) {
      HONE_ASSIGN_OR_RETURN(a, device_.Upload(inputs[0]));
      HONE_ASSIGN_OR_RETURN(b, device_.Upload(inputs[1]));
      HONE_ASSIGN_OR_RETURN(c, device_.Upload(Bytes(problem_.outputs()[0].bytes())));
    }
    size_t bytes = 0;
    clblast::GemmTempBufferSize<float>(kLayout, transpose_a_, transpose_b_, p_.m, p_.n, p_.k, 0,
                                       a_pitch_, 0, b_pitch_, 0, p_.n, &queue_, bytes);
    HONE_ASSIGN_OR_RETURN(scratch_, device_.Allocate(static_cast<int64_t>(bytes)));
    return absl::OkStatus();
  }

  absl::StatusOr<double> Time(int64_t calls) override {
    constexpr int kMostLaunches = 8;
    HONE_RETURN_IF_ERROR(Enqueue());
    HONE_ASSIGN_OR_RETURN(
        const double total,
        opencl::TimeInBursts(*context_, calls, kMostLaunches, [&](int64_t) { return Enqueue(); }));
    return total / calls;
  }

  absl::StatusOr<Bytes> Output() override {
    Bytes output(problem_.outputs()[0].bytes());
    HONE_RETURN_IF_ERROR(sets_[0][2]->Read(0, absl::MakeSpan(output)));
    return output;
  }

 private:
  static constexpr auto kLayout = clblast::Layout::kRowMajor;

  cl_mem Memory(const std::unique_ptr<Buffer>& buffer) const {
    return opencl::MemoryOf(*buffer, *context_).value()();
  }

  absl::Status Enqueue() {
    const auto& [a, b, c] = sets_[next_++ % sets_.size()];
    clblast::StatusCode code;
    if (p_.batch > 1) {
      code = clblast::GemmStridedBatched(kLayout, transpose_a_, transpose_b_, p_.m, p_.n, p_.k,
                                         1.0f, Memory(a), 0, a_pitch_, p_.m * p_.k, Memory(b), 0,
                                         b_pitch_, p_.k * p_.n, 0.0f, Memory(c), 0, p_.n,
                                         p_.m * p_.n, p_.batch, &queue_);
    } else if (p_.m == 1 && !p_.transpose_b) {
      code = clblast::Gemv(kLayout, clblast::Transpose::kYes, p_.k, p_.n, 1.0f, Memory(b), 0, p_.n,
                           Memory(a), 0, 1, 0.0f, Memory(c), 0, 1, &queue_);
    } else {
      code = clblast::Gemm(kLayout, transpose_a_, transpose_b_, p_.m, p_.n, p_.k, 1.0f, Memory(a),
                           0, a_pitch_, Memory(b), 0, b_pitch_, 0.0f, Memory(c), 0, p_.n, &queue_,
                           nullptr, Memory(scratch_));
    }
    return opencl::StatusOf(static_cast<cl_int>(code), "calling CLBlast");
  }

  opencl::OpenClDevice& device_;
  const Problem problem_;
  const Matmul& p_ = MatmulOf(problem_);
  const clblast::Transpose transpose_a_ =
      p_.transpose_a ? clblast::Transpose::kYes : clblast::Transpose::kNo;
  const clblast::Transpose transpose_b_ =
      p_.transpose_b ? clblast::Transpose::kYes : clblast::Transpose::kNo;
  const int64_t a_pitch_ = p_.transpose_a ? p_.m : p_.k;
  const int64_t b_pitch_ = p_.transpose_b ? p_.k : p_.n;
  std::shared_ptr<opencl::Context> context_;
  cl_command_queue queue_ = nullptr;
  std::vector<std::array<std::unique_ptr<Buffer>, 3>> sets_;
  std::unique_ptr<Buffer> scratch_;
  size_t next_ = 0;
};

class ClBlastPeer final : public Peer {
 public:
  explicit ClBlastPeer(Device& device) : device_(static_cast<opencl::OpenClDevice&>(device)) {}

  std::string name() const override { return "CLBlast"; }
  std::string version() const override { return HONE_CLBLAST; }

  absl::StatusOr<std::unique_ptr<PeerRun>> Load(const Problem& problem,
                                                absl::Span<const Bytes> inputs) override {
    if (!IsPlainMatmul(problem) || problem.dtype() != DType::kF32) {
      return absl::UnimplementedError("the library lacks this form");
    }
    auto run = std::make_unique<ClBlastRun>(device_, problem);
    HONE_RETURN_IF_ERROR(run->Load(inputs));
    return run;
  }

 private:
  opencl::OpenClDevice& device_;
};

}  // namespace

std::unique_ptr<Peer> MakeClBlastPeer(Device& device) {
  return std::make_unique<ClBlastPeer>(device);
}

}  // namespace hone::bench
