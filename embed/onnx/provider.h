// The execution provider of one session. For each graph, ONNX Runtime asks which nodes it takes,
// fuses each piece into one node, and then asks how those are run.

#ifndef HONE_EMBED_ONNX_PROVIDER_H_
#define HONE_EMBED_ONNX_PROVIDER_H_

#include <atomic>
#include <fstream>
#include <mutex>

#include "embed/onnx/choices.h"
#include "embed/onnx/piece.h"

namespace hone::onnx {

inline constexpr char kProviderName[] = "HoneExecutionProvider";

// The oldest ONNX Runtime that has all that the provider calls is 1.24.
inline constexpr uint32_t kApiVersion = 24;

class Provider final : public OrtEp {
 public:
  Provider(const Settings& settings, Choices choices, const OrtLogger* logger);

 private:
  absl::Status Claim(Ort::ConstGraph shown, OrtEpGraphSupportInfo* support);
  absl::Status Take(Piece& piece, const std::string& pattern);
  OrtNodeComputeInfo* Fuse(Ort::ConstNode node);
  void Advise(Ort::ConstGraph shown);
  void Trace(std::initializer_list<absl::string_view> cells);

  Choices choices_;
  const Ort::Logger logger_;
  // Before 1.24.4, ONNX Runtime gives two graphs' fused nodes the same names, and then fails.
  const bool takes_one_graph_;
  bool has_advised_ = false;
  std::atomic<bool> has_garbage_ = false;

  // From the last Claim, until they are fused.
  std::shared_ptr<const Graph> graph_;
  std::map<const Node*, std::shared_ptr<Piece>> taken_;

  std::mutex trace_mutex_;
  std::ofstream trace_;
};

}  // namespace hone::onnx

#endif  // HONE_EMBED_ONNX_PROVIDER_H_
