#include "embed/onnx/provider.h"

#include <malloc.h>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "embed/onnx/boundary.h"
#include "embed/onnx/invocation.h"
#include "kernels/core/problem_text.h"

namespace hone::onnx {
namespace {

struct FusedNode final : OrtNodeComputeInfo {
  FusedNode(std::shared_ptr<const Graph> graph, std::shared_ptr<const Piece> piece)
      : OrtNodeComputeInfo{kApiVersion}, graph(std::move(graph)), piece(std::move(piece)) {
    CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
      *state = nullptr;
      return nullptr;
    };
    ReleaseState = [](OrtNodeComputeInfo*, void*) {};
    Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
      return Guarded([&] {
        const Piece& piece = *static_cast<FusedNode*>(self)->piece;
        Invocation call(piece, context);
        const absl::Status ran = piece.Run(call);
        if (ran.ok()) return ran;
        return absl::Status(ran.code(), absl::StrCat(piece.nodes[0]->name, ": ", ran.message()));
      });
    };
  }

  std::shared_ptr<const Graph> graph;  // which the piece points into
  std::shared_ptr<const Piece> piece;
};

}  // namespace

Provider::Provider(const Settings& settings, Choices choices, const OrtLogger* logger)
    : OrtEp{kApiVersion},
      choices_(std::move(choices)),
      logger_(logger),
      takes_one_graph_(settings.runtime.starts_with("ONNX Runtime 1.24.") &&
                       settings.runtime < "ONNX Runtime 1.24.4"),
      has_advised_(!settings.trial.empty()),
      trace_(settings.trace, std::ios::app) {
  GetName = [](const OrtEp*) noexcept -> const char* { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return Guarded(
        [&] { return static_cast<Provider*>(self)->Claim(Ort::ConstGraph(graph), support); });
  };
  Compile = [](OrtEp* self, const OrtGraph**, const OrtNode** nodes, size_t count,
               OrtNodeComputeInfo** fused, OrtNode**) noexcept {
    return Guarded([&] {
      for (size_t i = 0; i < count; ++i)
        fused[i] = static_cast<Provider*>(self)->Fuse(Ort::ConstNode(nodes[i]));
      return absl::OkStatus();
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** fused, size_t count) noexcept {
    for (size_t i = 0; i < count; ++i) delete static_cast<FusedNode*>(fused[i]);
  };
  // Any other would make ONNX Runtime ask twice, and so have every weight packed twice.
  GetPreferredDataLayout = [](OrtEp*, OrtEpDataLayout* layout) noexcept -> OrtStatus* {
    *layout = OrtEpDataLayout_NCHW;
    return nullptr;
  };
  // By the first run ONNX Runtime has freed its copies of the weights, but they are still resident.
  OnRunStart = [](OrtEp* self, const OrtRunOptions*) noexcept -> OrtStatus* {
    if (static_cast<Provider*>(self)->has_garbage_.exchange(false)) malloc_trim(0);
    return nullptr;
  };
}

absl::Status Provider::Claim(Ort::ConstGraph shown, OrtEpGraphSupportInfo* support) {
  if (takes_one_graph_ && !taken_.empty()) return absl::OkStatus();
  taken_.clear();
  graph_ = std::make_shared<Graph>(shown);
  const auto pieces = FindPieces(*graph_);
  bool is_tuned = pieces.empty();
  for (const std::shared_ptr<Piece>& piece : pieces) {
    const std::string pattern = piece->Pattern();
    if (choices_.takes_all && !choices_.planners.contains(pattern))
      choices_.planners[pattern] =
          std::make_shared<Planner>(choices_.device, std::vector<TunedSize>());
    const auto found = choices_.planners.find(pattern);
    if (found == choices_.planners.end()) continue;
    is_tuned = true;
    if (!(piece->planner = found->second)) continue;
    HONE_RETURN_IF_ERROR(Take(*piece, pattern));
    std::vector<const OrtNode*> nodes;
    for (const Node* node : piece->nodes) {
      nodes.push_back(node->ort);
      taken_[node] = piece;
    }
    const OrtNodeFusionOptions options = {kApiVersion, piece->has_weights};
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(),
                                                                        nodes.size(), &options));
  }
  if (!is_tuned) Advise(shown);
  return absl::OkStatus();
}

absl::Status Provider::Take(Piece& piece, const std::string& pattern) {
  if (piece.has_weights) has_garbage_ = true;
  if (trace_.is_open()) {
    piece.trace = [this, pattern, &name = piece.nodes[0]->name](const Planned& planned) {
      Trace({"call", pattern, name, FormatProblem(planned.problem), planned.config.ToString()});
    };
  }
  return piece.Load();
}

OrtNodeComputeInfo* Provider::Fuse(Ort::ConstNode node) {
  const auto places = [&](const std::vector<Ort::ConstValueInfo>& infos) {
    std::map<const Edge*, size_t> found;
    for (size_t i = 0; i < infos.size(); ++i) found[&graph_->edge(infos[i].GetName())] = i;
    return found;
  };
  const auto outputs = places(node.GetOutputs());
  const std::shared_ptr<Piece> piece = taken_.at(outputs.begin()->first->maker);
  piece->inputs = places(node.GetInputs());
  piece->outputs = outputs;
  Trace({"piece", piece->Pattern(), piece->nodes[0]->name, absl::StrCat(piece->nodes.size())});
  return new FusedNode(graph_, piece);
}

void Provider::Advise(Ort::ConstGraph shown) {
  if (std::exchange(has_advised_, true)) return;
  const std::string path = shown.GetModelPath();
  const std::string advice =
      choices_.cache_fault.empty()
          ? absl::StrCat(
                "hone takes no node of this model, since it is not tuned here for this "
                "version of ONNX Runtime and ",
                choices_.device->info().compute_units, " threads. To tune it: hone-onnx ",
                path.empty() ? "MODEL" : path, " --dim NAME=SIZES... --tune")
          : "hone takes no node of this model: " + choices_.cache_fault;
  ORT_CXX_LOG_NOEXCEPT(logger_, ORT_LOGGING_LEVEL_WARNING, advice.c_str());
}

void Provider::Trace(std::initializer_list<absl::string_view> cells) {
  if (!trace_.is_open()) return;
  const auto on_one_line = [](std::string* line, absl::string_view cell) {
    *line += absl::StrReplaceAll(cell, {{"\t", " "}, {"\n", " "}});
  };
  const std::lock_guard lock(trace_mutex_);
  trace_ << absl::StrJoin(cells, "\t", on_one_line) << '\n' << std::flush;
}

}  // namespace hone::onnx
