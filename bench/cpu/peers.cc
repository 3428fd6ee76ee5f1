// Each CPU peer runs in a process of its own, which is stopped whenever it is not being timed. That
// keeps its spinning threads out of other timings, and its symbols away from other libraries'.

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <optional>

#include "absl/strings/ascii.h"
#include "base/descriptor.h"
#include "base/spawn.h"
#include "base/status.h"
#include "bench/cpu/wire.h"
#include "bench/forms.h"
#include "bench/peer.h"
#include "bench/results.h"
#include "kernels/softmax/softmax.h"
#include "tuner/stopwatch.h"

namespace hone::bench {
namespace {

// Nothing for a form that the libraries do not share.
std::optional<Request> RequestFor(const Problem& problem, const DeviceInfo& device) {
  if (problem.dtype() > DType::kQasymm8) return std::nullopt;
  Request request = {.element = static_cast<Element>(problem.dtype()),
                     .threads = device.compute_units,
                     .output_bytes = problem.outputs()[0].bytes()};
  if (const Softmax* p = problem.form<Softmax>()) {
    if (IsFloat(problem.dtype()) ? p->beta != 1 : p->log || p->beta <= 0) return std::nullopt;
    request.is_softmax = true;
    std::tie(request.outer, request.width, request.inner) = std::tie(p->outer, p->width, p->inner);
    request.log = p->log;
    request.input_scale = static_cast<float>(p->beta);
    return request;
  }
  if (!IsPlainMatmul(problem) && !IsPlainQuantized(problem)) return std::nullopt;
  const Matmul& p = MatmulOf(problem);
  std::tie(request.batch, request.m, request.n, request.k) = std::tie(p.batch, p.m, p.n, p.k);
  request.transpose_a = p.transpose_a;
  request.transpose_b = p.transpose_b;
  request.constant_b = p.constant_b;
  if (const auto& q = p.quantized) {
    if (p.real != DType::kF32) return std::nullopt;
    std::tie(request.bits, request.group, request.groups) = std::tie(q->bits, q->group, q->groups);
    request.rounds_a = q->rounds_a;
    if (q->a)
      std::tie(request.input_scale, request.input_zero) = std::tie(q->a->scale, q->a->zero_point);
    request.copies = Stopwatch::SetsFor(problem, device);
    if (problem.is_cold()) request.cold_bytes = problem.bytes_moved();
  }
  return request;
}

// The libraries' own switches for threads and instruction sets.
std::vector<std::string> SettingsFor(const DeviceInfo& device, bool is_quantized) {
  struct Limit {
    const char *isa, *onednn, *onednn_quantized, *mkl, *openblas;
  };
  constexpr Limit kLimits[] = {
      {"avx3_bf16", "DEFAULT", "DEFAULT", "AVX512_E5", "COOPERLAKE"},
      {"avx3", "AVX512_CORE_VNNI", "AVX512_CORE_VNNI", "AVX512_E1", "SKYLAKEX"},
      {"avx2", "AVX2", "AVX2_VNNI", "AVX2", "HASWELL"},
      {"sse4", "SSE41", "SSE41", "SSE4_2", "NEHALEM"}};
  std::vector<std::string> settings;
  for (const char* library : {"OMP", "MKL", "OPENBLAS"}) {
    settings.push_back(absl::StrCat(library, "_NUM_THREADS=", device.compute_units));
  }
  // Huge pages for the packed weights, which the libraries allocate.
  if (is_quantized) settings.emplace_back("GLIBC_TUNABLES=glibc.malloc.hugetlb=1");
  for (const Limit& limit : kLimits) {
    if (device.isa != limit.isa) continue;
    const bool is_zen = device.isa == "avx2" && device.vendor == "AuthenticAMD";
    settings.push_back(
        absl::StrCat("ONEDNN_MAX_CPU_ISA=", is_quantized ? limit.onednn_quantized : limit.onednn));
    settings.push_back(absl::StrCat("MKL_ENABLE_INSTRUCTIONS=", limit.mkl));
    settings.push_back(absl::StrCat("OPENBLAS_CORETYPE=", is_zen ? "ZEN" : limit.openblas));
    if (!device.isa.starts_with("avx3")) settings.emplace_back("HONE_HIDE_AVX512=1");
  }
  return settings;
}

class PeerProcess final : public PeerRun {
 public:
  explicit PeerProcess(const Problem& problem) : output_(problem.outputs()[0]) {}

  ~PeerProcess() override {
    if (pid_ == 0) return;
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  absl::Status Start(std::string program, std::string variant, std::vector<std::string> settings) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
      return absl::ErrnoToStatus(errno, "socketpair");
    }
    socket_ = Descriptor(ends[0]);
    const Descriptor theirs(ends[1]);
    const int error = Spawn({{program, variant}, {{STDIN_FILENO, theirs.get()}}, settings}, pid_);
    return absl::ErrnoToStatus(error, program);
  }

  absl::StatusOr<Greeting> Load(Request request, absl::Span<const Bytes> inputs) {
    std::ranges::transform(inputs, request.input_bytes, std::ranges::ssize);
    bool sent = Send(socket_.get(), &request, sizeof(request));
    for (const Bytes& input : inputs)
      sent = sent && Send(socket_.get(), input.data(), input.size());
    HONE_RETURN_IF_ERROR(Answer(sent, &greeting_, sizeof(greeting_)));
    return greeting_;
  }

  absl::StatusOr<double> Time(int64_t calls) override {
    double microseconds = 0;
    HONE_RETURN_IF_ERROR(Answer(Ask(calls), &microseconds, sizeof(microseconds)));
    return microseconds;
  }

  absl::StatusOr<Bytes> Output() override {
    const DType sent_as = greeting_.output_is_f32 ? DType::kF32 : output_.dtype;
    const int64_t count = ElementCount(output_.shape);
    Bytes sent(count * SizeOf(sent_as));
    HONE_RETURN_IF_ERROR(Answer(Ask(0), sent.data(), std::ssize(sent)));
    if (sent_as == output_.dtype) return sent;
    Bytes rounded(output_.bytes());
    for (int64_t i = 0; i < count; ++i) {
      StoreElement(output_.dtype, LoadElement(sent_as, sent.data(), i), rounded.data(), i);
    }
    return rounded;
  }

 private:
  bool Ask(int64_t calls) {
    kill(pid_, SIGCONT);
    return Send(socket_.get(), &calls, sizeof(calls));
  }

  absl::Status Answer(bool asked, void* data, int64_t bytes) {
    if (!asked || !Receive(socket_.get(), data, bytes)) return Internal("the peer's process ended");
    kill(pid_, SIGSTOP);
    siginfo_t stopped;
    waitid(P_PID, pid_, &stopped, WSTOPPED | WEXITED | WNOWAIT);
    return absl::OkStatus();
  }

  const TensorSpec output_;
  pid_t pid_ = 0;
  Descriptor socket_;
  Greeting greeting_;
};

class LibraryPeer final : public Peer {
 public:
  LibraryPeer(std::string name, std::string program, std::string variant, DeviceInfo device)
      : name_(std::move(name)),
        program_(std::move(program)),
        variant_(std::move(variant)),
        device_(std::move(device)) {}

  std::string name() const override { return name_; }
  std::string version() const override { return version_; }
  std::string way() const override { return variant_; }
  bool is_yardstick() const override { return name_ == kRead; }

  absl::StatusOr<std::unique_ptr<PeerRun>> Load(const Problem& problem,
                                                absl::Span<const Bytes> inputs) override {
    const std::optional<Request> request = RequestFor(problem, device_);
    if (!request) return absl::UnimplementedError("no library has this form");
    const bool is_quantized = request->bits != 0;
    auto process = std::make_unique<PeerProcess>(problem);
    HONE_RETURN_IF_ERROR(process->Start(program_, variant_, SettingsFor(device_, is_quantized)));
    HONE_ASSIGN_OR_RETURN(
        const Greeting greeting,
        process->Load(*request, is_quantized ? QuantizedInputs(problem, inputs) : inputs));
    version_ = greeting.version;
    if (!greeting.supported) return absl::UnimplementedError("the library lacks this form");
    return process;
  }

 private:
  std::string name_;
  std::string program_;
  std::string variant_;
  DeviceInfo device_;
  std::string version_;
};

}  // namespace

std::vector<std::unique_ptr<Peer>> MakeCpuPeers(const DeviceInfo& device) {
  // Each program's Prepare says what its variants are.
  const std::pair<std::string, std::vector<const char*>> libraries[] = {
      {"oneDNN", {"plain", "special", "unsigned"}},
      {"OpenBLAS", {"plain", "special"}},
      {"MKL", {"plain", "special"}},
      {"ONNXRuntime", {"plain", "rounding", "signed", "unsigned"}},
      {"ggml", {"plain", "repacked"}},
      {kRead, {"1", "2", "4", "8"}}};
  const auto folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  std::vector<std::unique_ptr<Peer>> peers;
  for (const auto& [name, variants] : libraries) {
    const std::filesystem::path program =
        folder / absl::StrCat("hone-peer-", absl::AsciiStrToLower(name));
    if (!std::filesystem::exists(program)) continue;
    for (const char* variant : variants) {
      peers.push_back(std::make_unique<LibraryPeer>(name, program, variant, device));
    }
  }
  return peers;
}

}  // namespace hone::bench
