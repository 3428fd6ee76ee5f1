// Each CPU peer runs in a process of its own, which is stopped whenever it is not being timed. That
// keeps its spinning threads out of other timings, and its symbols away from other libraries'.

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <optional>

#include "base/descriptor.h"
#include "base/spawn.h"
#include "base/status.h"
#include "bench/cpu/wire.h"
#include "bench/peer.h"
#include "kernels/matmul/matmul.h"
#include "kernels/softmax/softmax.h"

namespace hone::bench {
namespace {

// Nothing for a form that the libraries do not share.
std::optional<Request> RequestFor(const Problem& problem, int threads) {
  if (problem.dtype() > DType::kQasymm8) return std::nullopt;
  Request request = {.element = static_cast<Element>(problem.dtype()),
                     .threads = threads,
                     .input_bytes = {problem.inputs()[0].bytes()},
                     .output_bytes = problem.outputs()[0].bytes()};
  if (const Softmax* p = problem.form<Softmax>()) {
    if (IsFloat(problem.dtype()) ? p->beta != 1 : p->log || p->beta <= 0) return std::nullopt;
    request.is_softmax = true;
    std::tie(request.outer, request.width, request.inner) = std::tie(p->outer, p->width, p->inner);
    request.log = p->log;
    request.input_scale = static_cast<float>(p->beta);
    return request;
  }
  if (!IsPlainMatmul(problem)) return std::nullopt;
  const Matmul& p = MatmulOf(problem);
  request.input_bytes[1] = problem.inputs()[1].bytes();
  std::tie(request.batch, request.m, request.n, request.k) = std::tie(p.batch, p.m, p.n, p.k);
  request.transpose_a = p.transpose_a;
  request.transpose_b = p.transpose_b;
  return request;
}

// The libraries' own switches for threads and instruction sets. No library may use AMX.
std::vector<std::string> SettingsFor(const DeviceInfo& device) {
  struct Limit {
    const char *isa, *onednn, *mkl, *openblas;
  };
  constexpr Limit kLimits[] = {{"avx3_bf16", "AVX512_CORE_FP16", "AVX512_E3", "COOPERLAKE"},
                               {"avx3", "AVX512_CORE_VNNI", "AVX512_E1", "SKYLAKEX"},
                               {"avx2", "AVX2", "AVX2", "HASWELL"},
                               {"sse4", "SSE41", "SSE4_2", "NEHALEM"}};
  std::vector<std::string> settings;
  for (const char* library : {"OMP", "MKL", "OPENBLAS"}) {
    settings.push_back(absl::StrCat(library, "_NUM_THREADS=", device.compute_units));
  }
  for (const Limit& limit : kLimits) {
    if (device.isa != limit.isa) continue;
    const bool is_zen = device.isa == "avx2" && device.vendor == "AuthenticAMD";
    settings.push_back(absl::StrCat("ONEDNN_MAX_CPU_ISA=", limit.onednn));
    settings.push_back(absl::StrCat("MKL_ENABLE_INSTRUCTIONS=", limit.mkl));
    settings.push_back(absl::StrCat("OPENBLAS_CORETYPE=", is_zen ? "ZEN" : limit.openblas));
    if (!device.isa.starts_with("avx3")) settings.emplace_back("HONE_HIDE_AVX512=1");
  }
  return settings;
}

class PeerProcess final : public PeerRun {
 public:
  explicit PeerProcess(const Problem& problem) : problem_(problem) {}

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

  absl::StatusOr<Greeting> Load(const Request& request, absl::Span<const Bytes> inputs) {
    bool sent = Send(socket_.get(), &request, sizeof(request));
    for (size_t i = 0; i < (request.is_softmax ? 1 : 2); ++i) {
      sent = sent && Send(socket_.get(), inputs[i].data(), request.input_bytes[i]);
    }
    HONE_RETURN_IF_ERROR(Answer(sent, &greeting_, sizeof(greeting_)));
    return greeting_;
  }

  absl::StatusOr<double> Time(int64_t calls) override {
    double microseconds = 0;
    HONE_RETURN_IF_ERROR(Answer(Ask(calls), &microseconds, sizeof(microseconds)));
    return microseconds;
  }

  absl::StatusOr<Bytes> Output() override {
    const DType sent_as = greeting_.output_is_f32 ? DType::kF32 : problem_.dtype();
    const int64_t count = ElementCount(problem_.outputs()[0].shape);
    Bytes sent(count * SizeOf(sent_as));
    HONE_RETURN_IF_ERROR(Answer(Ask(0), sent.data(), std::ssize(sent)));
    if (sent_as == problem_.dtype()) return sent;
    Bytes rounded(problem_.outputs()[0].bytes());
    for (int64_t i = 0; i < count; ++i) {
      StoreElement(problem_.dtype(), LoadElement(sent_as, sent.data(), i), rounded.data(), i);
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

  const Problem problem_;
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

  absl::StatusOr<std::unique_ptr<PeerRun>> Load(const Problem& problem,
                                                absl::Span<const Bytes> inputs) override {
    const std::optional<Request> request = RequestFor(problem, device_.compute_units);
    if (!request) return absl::UnimplementedError("no library has this form");
    auto process = std::make_unique<PeerProcess>(problem);
    HONE_RETURN_IF_ERROR(process->Start(program_, variant_, SettingsFor(device_)));
    HONE_ASSIGN_OR_RETURN(const Greeting greeting, process->Load(*request, inputs));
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
  constexpr std::pair<const char*, const char*> kPrograms[] = {{"oneDNN", "onednn"},
                                                               {"OpenBLAS", "openblas"},
                                                               {"MKL", "mkl"},
                                                               {"ONNXRuntime", "onnxruntime"}};
  const auto folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  std::vector<std::unique_ptr<Peer>> peers;
  for (const auto& [name, suffix] : kPrograms) {
    const std::filesystem::path program = folder / absl::StrCat("hone-peer-", suffix);
    if (!std::filesystem::exists(program)) continue;
    for (const char* variant : {"plain", "special"}) {
      peers.push_back(std::make_unique<LibraryPeer>(name, program, variant, device));
    }
  }
  return peers;
}

}  // namespace hone::bench
