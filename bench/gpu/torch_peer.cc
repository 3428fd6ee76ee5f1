// Talks to torch_peer.py, which has the conversation.

#include <sys/wait.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/descriptor.h"
#include "base/spawn.h"
#include "base/status.h"
#include "bench/cpu/wire.h"
#include "bench/gpu/torch_peer.py.inc"
#include "bench/peer.h"
#include "kernels/matmul/matmul.h"
#include "kernels/softmax/softmax.h"
#include "tuner/stopwatch.h"

namespace hone::bench {
namespace {

class Python {
 public:
  Python() {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return;
    socket_ = Descriptor(ends[0]);
    const Descriptor theirs(ends[1]);
    Spawn({{"python3", "-c", kTorchPeerSource}, {{STDIN_FILENO, theirs.get()}}}, pid_);
  }

  ~Python() {
    socket_ = Descriptor();
    if (pid_ > 0) waitpid(pid_, nullptr, 0);
  }

  absl::StatusOr<Bytes> Ask(const nlohmann::json& request, absl::Span<const Bytes> inputs = {}) {
    const std::string text = request.dump();
    Tell(text.data(), std::ssize(text));
    for (const Bytes& input : inputs) Tell(input.data(), std::ssize(input));
    return Hear();
  }

  absl::StatusOr<Bytes> Hear() {
    if (int64_t size = 0; Receive(socket_.get(), &size, sizeof size)) {
      if (Bytes message(size); Receive(socket_.get(), message.data(), size)) return message;
    }
    return Internal("the Python process ended");
  }

 private:
  // A failure shows as a missing answer.
  void Tell(const void* data, int64_t size) {
    if (Send(socket_.get(), &size, sizeof size)) Send(socket_.get(), data, size);
  }

  pid_t pid_ = 0;
  Descriptor socket_;
};

nlohmann::json ParseAnswer(const Bytes& bytes) {
  return nlohmann::json::parse(
      std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
}

class TorchRun final : public PeerRun {
 public:
  TorchRun(Python& python, std::string way) : python_(python), way_(std::move(way)) {}

  absl::StatusOr<double> Time(int64_t calls) override {
    HONE_ASSIGN_OR_RETURN(const Bytes answer,
                          python_.Ask({{"do", "time"}, {"way", way_}, {"calls", calls}}));
    return ParseAnswer(answer).get<double>();
  }

  absl::StatusOr<Bytes> Output() override { return python_.Ask({{"do", "output"}, {"way", way_}}); }

 private:
  Python& python_;
  std::string way_;
};

nlohmann::json Operand(Shape shape, bool transposed = false) {
  if (transposed) std::swap(shape.end()[-1], shape.end()[-2]);
  return {{"shape", shape}, {"transposed", transposed}};
}

class TorchPeer final : public Peer {
 public:
  TorchPeer(std::shared_ptr<Python> python, DeviceInfo device, std::string name, std::string way,
            std::string version)
      : python_(std::move(python)),
        device_(std::move(device)),
        name_(std::move(name)),
        way_(std::move(way)),
        version_(std::move(version)) {}

  std::string name() const override { return name_; }
  std::string version() const override { return version_; }
  bool is_yardstick() const override { return way_ != "softmax" && way_ != "matmul"; }

  absl::StatusOr<std::unique_ptr<PeerRun>> Load(const Problem& problem,
                                                absl::Span<const Bytes> inputs) override {
    nlohmann::json request = {{"do", "load"},
                              {"way", way_},
                              {"dtype", std::string(NameOf(problem.dtype()))},
                              {"sets", Stopwatch::SetsFor(problem, device_)},
                              {"tf32", problem.form<Matmul>() && MatmulOf(problem).tf32}};
    const Softmax* softmax = problem.form<Softmax>();
    if (way_ == "matmul" && IsPlainMatmul(problem)) {
      const Matmul& p = MatmulOf(problem);
      const auto shape = [&](int64_t rows, int64_t columns) {
        return p.batch > 1 ? Shape{p.batch, rows, columns} : Shape{rows, columns};
      };
      request["inputs"] = {Operand(shape(p.m, p.k), p.transpose_a),
                           Operand(shape(p.k, p.n), p.transpose_b)};
      request["output"] = shape(p.m, p.n);
    } else if (way_ != "matmul" && softmax && IsFloat(problem.dtype()) && softmax->beta == 1) {
      Shape shape = {softmax->outer, softmax->width};
      if (softmax->inner > 1) shape.push_back(softmax->inner);
      request["inputs"] = nlohmann::json::array({Operand(shape)});
      request["output"] = shape;
      request["log"] = softmax->log;
    } else {
      return absl::UnimplementedError("the library lacks this form");
    }
    HONE_RETURN_IF_ERROR(
        python_->Ask(request, inputs.subspan(0, request["inputs"].size())).status());
    return std::make_unique<TorchRun>(*python_, way_);
  }

 private:
  std::shared_ptr<Python> python_;
  DeviceInfo device_;
  std::string name_;
  std::string way_;
  std::string version_;
};

}  // namespace

std::vector<std::unique_ptr<Peer>> MakeTorchPeers(const DeviceInfo& device) {
  const auto python = std::make_shared<Python>();
  const absl::StatusOr<Bytes> greeting = python->Hear();
  std::vector<std::unique_ptr<Peer>> peers;
  if (!greeting.ok()) return peers;
  const nlohmann::json about = ParseAnswer(*greeting);
  if (about["device"] != device.name) return peers;
  const std::string torch = about["torch"],
                    cuda = absl::StrCat("CUDA ", about["cuda"].get<std::string>());
  peers.push_back(std::make_unique<TorchPeer>(python, device, "PyTorch", "softmax", torch));
  peers.push_back(std::make_unique<TorchPeer>(python, device, "cuBLAS", "matmul", cuda));
  peers.push_back(std::make_unique<TorchPeer>(python, device, "copy", "memcpy", cuda));
  peers.push_back(std::make_unique<TorchPeer>(python, device, "copy", "elementwise", cuda));
  return peers;
}

}  // namespace hone::bench
