#include "embed/onnx/piece.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace hone::onnx {

std::set<const Node*> Piece::Readers() const {
  std::set<const Node*> readers;
  for (const Node* node : nodes) {
    for (const Edge* output : node->outputs) {
      if (output) readers.insert(output->readers.begin(), output->readers.end());
    }
  }
  for (const Node* node : nodes) readers.erase(node);
  return readers;
}

std::string Piece::Pattern() const {
  std::multiset<std::string> ops;
  std::set<std::string> readers;
  for (const Node* node : nodes) ops.insert(node->op);
  for (const Node* reader : Readers()) {
    if (reader) readers.insert(reader->op);
  }
  return absl::StrCat(absl::StrJoin(ops, " "), ": ", details, "; read by ",
                      absl::StrJoin(readers, " "));
}

void Piece::Keep(const Edge* edge) {
  if (edge && edge->is_constant) kept.emplace(edge, edge->Data().Copy());
}

std::vector<std::shared_ptr<Piece>> FindPieces(const Graph& graph) {
  std::vector<std::shared_ptr<Piece>> pieces;
  Claimed claimed;
  const auto is_claimed = [&](const Node* node) { return claimed.contains(node); };
  for (const auto find : {FindWrittenAttention, FindAttentionNode, FindProducts, FindSoftmax}) {
    for (const Node& node : graph.nodes()) {
      std::unique_ptr<Piece> piece = is_claimed(&node) ? nullptr : find(node, claimed);
      if (!piece || piece->Readers().empty() || std::ranges::any_of(piece->nodes, is_claimed))
        continue;
      claimed.insert(piece->nodes.begin(), piece->nodes.end());
      pieces.push_back(std::move(piece));
    }
  }
  return pieces;
}

}  // namespace hone::onnx
