// Talks to serve.py, which has the conversation.

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/descriptor.h"
#include "base/spawn.h"
#include "base/status.h"
#include "bench/cpu/wire.h"
#include "bench/forms.h"
#include "bench/peer.h"
#include "bench/python/cublaslt.py.inc"
#include "bench/python/ort_attention.py.inc"
#include "bench/python/serve.py.inc"
#include "bench/python/ways.py.inc"
#include "kernels/softmax/softmax.h"
#include "tuner/stopwatch.h"

namespace hone::bench {
namespace {

class Python {
 public:
  explicit Python(const DeviceInfo& device)
      : folder_(std::filesystem::temp_directory_path() / absl::StrCat("hone-bench-", getpid())),
        pauses_(!device.is_gpu) {
    if (!std::filesystem::create_directory(folder_)) return;
    const std::pair<const char*, const char*> files[] = {{"serve.py", kServeSource},
                                                         {"ways.py", kWaysSource},
                                                         {"cublaslt.py", kCublasltSource},
                                                         {"ort_attention.py", kOrtAttentionSource}};
    for (const auto& [name, text] : files) std::ofstream(folder_ / name) << text;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return;
    socket_ = Descriptor(ends[0]);
    const Descriptor theirs(ends[1]);
    Spawn({{"python3", folder_ / "serve.py", device.is_gpu ? "cuda" : "cpu",
            absl::StrCat(device.compute_units)},
           {{STDIN_FILENO, theirs.get()}}},
          pid_);
  }

  ~Python() {
    socket_ = Descriptor();
    Signal(SIGCONT);
    if (pid_ > 0) waitpid(pid_, nullptr, 0);
    std::filesystem::remove_all(folder_);
  }

  absl::StatusOr<Bytes> Ask(const nlohmann::json& request, absl::Span<const Bytes> inputs = {}) {
    const std::string text = request.dump();
    Signal(SIGCONT);
    Tell(text.data(), std::ssize(text));
    for (const Bytes& input : inputs) Tell(input.data(), std::ssize(input));
    return Hear();
  }

  absl::StatusOr<Bytes> Hear() {
    if (int64_t size = 0; Receive(socket_.get(), &size, sizeof size)) {
      if (Bytes message(size); Receive(socket_.get(), message.data(), size)) {
        Signal(SIGSTOP);
        return message;
      }
    }
    return Internal("the Python process ended");
  }

 private:
  // A failure shows as a missing answer.
  void Tell(const void* data, int64_t size) {
    if (Send(socket_.get(), &size, sizeof size)) Send(socket_.get(), data, size);
  }

  // On the CPU it is stopped between turns, as the other peers are.
  void Signal(int signal) const {
    if (pauses_ && pid_ > 0) kill(pid_, signal);
  }

  const std::filesystem::path folder_;
  const bool pauses_;
  pid_t pid_ = 0;
  Descriptor socket_;
};

std::string TextOf(const Bytes& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

class PythonRun final : public PeerRun {
 public:
  PythonRun(Python& python, std::string way) : python_(python), way_(std::move(way)) {}

  absl::StatusOr<double> Time(int64_t calls) override {
    HONE_ASSIGN_OR_RETURN(const Bytes answer,
                          python_.Ask({{"do", "time"}, {"way", way_}, {"calls", calls}}));
    return nlohmann::json::parse(TextOf(answer)).get<double>();
  }

  absl::StatusOr<Bytes> Output() override { return python_.Ask({{"do", "output"}, {"way", way_}}); }

 private:
  Python& python_;
  std::string way_;
};

nlohmann::json Operand(absl::string_view dtype, Shape shape, bool transposed = false) {
  if (transposed) std::swap(shape.end()[-1], shape.end()[-2]);
  return {{"dtype", std::string(dtype)}, {"shape", shape}, {"transposed", transposed}};
}

// The way in which PyTorch's own kernels take a quantised product, or none.
std::string QuantizedWay(const Problem& problem) {
  const Matmul& p = MatmulOf(problem);
  const Quantized& q = *p.quantized;
  if (problem.dtype() == DType::kQasymm8Signed && p.m > 16 && p.n % 8 == 0 && p.k % 8 == 0)
    return "int_mm";
  const bool group_suits = q.group >= 32 && 256 % q.group == 0 && p.k % q.group == 0;
  return problem.dtype() == DType::kBf16 && q.bits == 4 && group_suits && p.n % 8 == 0 &&
                 p.k % 128 == 0
             ? "int4pack"
             : "";
}

bool Attends(const std::string& way, const Attention& p) {
  if (way == "GroupQueryAttention") return p.causal || p.queries == 1;
  return way == "flash" || way == "cudnn" || way.ends_with("Attention");
}

class PythonPeer final : public Peer {
 public:
  PythonPeer(std::shared_ptr<Python> python, DeviceInfo device, std::string name, std::string way,
             std::string version)
      : python_(std::move(python)),
        device_(std::move(device)),
        name_(std::move(name)),
        way_(std::move(way)),
        version_(std::move(version)) {}

  std::string name() const override { return name_; }
  std::string version() const override { return version_; }
  std::string way() const override { return way_; }
  bool is_yardstick() const override { return name_ == "copy"; }

  absl::StatusOr<std::unique_ptr<PeerRun>> Load(const Problem& problem,
                                                absl::Span<const Bytes> inputs) override {
    const absl::string_view dtype = NameOf(problem.dtype());
    nlohmann::json request = {{"do", "load"},
                              {"way", way_},
                              {"sets", Stopwatch::SetsFor(problem, device_)},
                              {"tf32", problem.form<Matmul>() && MatmulOf(problem).tf32}};
    const Softmax* softmax = problem.form<Softmax>();
    std::vector<Bytes> unpacked;
    if (way_ == "searched" ? IsLayer(problem) : way_ == "matmul" && IsPlainMatmul(problem)) {
      const Matmul& p = MatmulOf(problem);
      const auto shape = [&](int64_t rows, int64_t columns) {
        return p.batch > 1 ? Shape{p.batch, rows, columns} : Shape{rows, columns};
      };
      request["inputs"] = {Operand(dtype, shape(p.m, p.k), p.transpose_a),
                           Operand(dtype, shape(p.k, p.n), p.transpose_b)};
      if (p.bias != Matmul::Bias::kNone)
        request["inputs"].push_back(
            Operand(dtype, p.bias_row_stride ? Shape{p.m, p.n} : Shape{p.n}));
      request["activation"] = std::string(p.activation.name());
    } else if (IsPlainQuantized(problem) &&
               (way_ == "decoded" ? IsFloat(problem.dtype()) : way_ == QuantizedWay(problem))) {
      const Matmul& p = MatmulOf(problem);
      const Quantized& q = *p.quantized;
      inputs = unpacked = QuantizedInputs(problem, inputs);
      request["inputs"] = {Operand(q.a ? "i8" : dtype, {p.m, p.k}), Operand("i8", {p.n, p.k}),
                           Operand("f32", {p.n, q.groups})};
      request["group"] = q.group;
      if (q.a) request["a"] = {q.a->scale, q.a->zero_point};
    } else if ((way_ == "softmax" || way_ == "compiled" || is_yardstick()) && softmax &&
               IsFloat(problem.dtype()) && softmax->beta == 1) {
      Shape shape = {softmax->outer, softmax->width};
      if (softmax->inner > 1) shape.push_back(softmax->inner);
      request["inputs"] = nlohmann::json::array({Operand(dtype, shape)});
      request["log"] = softmax->log;
    } else if (IsPlainAttention(problem) && Attends(way_, AttentionOf(problem))) {
      for (const TensorSpec& input : problem.inputs())
        request["inputs"].push_back(Operand(dtype, input.shape));
      request["causal"] = AttentionOf(problem).causal;
      request["scale"] = AttentionOf(problem).scale;
    } else {
      return absl::UnimplementedError("the library lacks this form");
    }
    HONE_ASSIGN_OR_RETURN(const Bytes refusal,
                          python_->Ask(request, inputs.subspan(0, request["inputs"].size())));
    if (!refusal.empty()) return Internal(TextOf(refusal).substr(0, 200));
    return std::make_unique<PythonRun>(*python_, way_);
  }

 private:
  std::shared_ptr<Python> python_;
  DeviceInfo device_;
  std::string name_;
  std::string way_;
  std::string version_;
};

}  // namespace

std::vector<std::unique_ptr<Peer>> MakePythonPeers(const DeviceInfo& device) {
  const auto python = std::make_shared<Python>(device);
  const absl::StatusOr<Bytes> greeting = python->Hear();
  std::vector<std::unique_ptr<Peer>> peers;
  if (!greeting.ok()) return peers;
  const nlohmann::json versions = nlohmann::json::parse(TextOf(*greeting));
  if (device.is_gpu && versions.value("gpu", "") != device.name) return peers;
  using Libraries = std::vector<std::pair<const char*, std::vector<const char*>>>;
  for (const auto& [name, ways] :
       device.is_gpu ? Libraries{{"PyTorch", {"softmax", "int4pack", "int_mm", "flash"}},
                                 {"torch.compile", {"compiled"}},
                                 {"cuBLAS", {"matmul", "searched", "decoded"}},
                                 {"cuDNN", {"cudnn"}},
                                 {"copy", {"memcpy", "elementwise"}}}
                     : Libraries{{"PyTorch", {"softmax", "matmul", "flash"}},
                                 {"ONNXRuntime",
                                  {"Attention", "MultiHeadAttention", "GroupQueryAttention"}}}) {
    for (const char* way : ways) {
      if (versions.contains(name))
        peers.push_back(std::make_unique<PythonPeer>(python, device, name, way, versions[name]));
    }
  }
  return peers;
}

}  // namespace hone::bench
