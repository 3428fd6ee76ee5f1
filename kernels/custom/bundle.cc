#include "kernels/custom/bundle.h"

#include <algorithm>
#include <cstring>

#include "base/status.h"

namespace hone::custom {
namespace {

// Each piece is this, then its name, then its bytes.
struct PieceHeader {
  Bundle::Kind kind;
  DType dtype;
  size_t name_size, size;
};

}  // namespace

absl::StatusOr<Bundle> Bundle::Create(absl::Span<const Piece> pieces) {
  int64_t size = 0;
  for (const Piece& piece : pieces)
    size += sizeof(PieceHeader) + piece.name.size() + piece.bytes.size();
  HONE_ASSIGN_OR_RETURN(MemoryFile file, MemoryFile::Create(size));
  auto* at = reinterpret_cast<char*>(file.bytes().data());
  for (const auto& [kind, name, bytes, dtype] : pieces) {
    const PieceHeader header = {kind, dtype, name.size(), bytes.size()};
    std::memcpy(at, &header, sizeof header);
    at = std::ranges::copy(bytes, std::ranges::copy(name, at + sizeof header).out).out;
  }
  return Bundle(std::move(file));
}

absl::StatusOr<Bundle> Bundle::Map(Descriptor file) {
  HONE_ASSIGN_OR_RETURN(MemoryFile mapped, MemoryFile::Map(std::move(file), PROT_READ));
  return Bundle(std::move(mapped));
}

Bundle::Bundle(MemoryFile file) : file_(std::move(file)) {
  absl::string_view rest(reinterpret_cast<char*>(file_.bytes().data()), file_.bytes().size());
  const auto take = [&](size_t size) {
    return std::exchange(rest, rest.substr(size)).substr(0, size);
  };
  while (!rest.empty()) {
    PieceHeader header;
    std::memcpy(&header, take(sizeof header).data(), sizeof header);
    pieces_.push_back({header.kind, take(header.name_size), take(header.size), header.dtype});
  }
}

const Bundle::Piece* Bundle::Find(Kind kind, absl::string_view name) const {
  const auto found = std::ranges::find_if(
      pieces_, [&](const Piece& piece) { return piece.kind == kind && piece.name == name; });
  return found == pieces_.end() ? nullptr : &*found;
}

absl::string_view Bundle::NameOf(Kind kind) const {
  const auto found = std::ranges::find(pieces_, kind, &Piece::kind);
  return found == pieces_.end() ? "" : found->name;
}

std::string HashOf(absl::Span<const absl::string_view> parts) {
  uint64_t hash = 0;
  const auto mix = [&](uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15;
    hash = (hash ^ hash >> 32) * 0xD6E8FEB86659FD93;
    hash ^= hash >> 29;
  };
  for (const absl::string_view part : parts) {
    mix(~part.size());
    uint64_t word = 0;
    size_t at = 0;
    for (; at + sizeof word <= part.size(); at += sizeof word) {
      std::memcpy(&word, &part[at], sizeof word);
      mix(word);
    }
    for (const unsigned char c : part.substr(at)) mix(c);
  }
  return absl::StrCat(absl::Hex(hash, absl::kZeroPad16));
}

}  // namespace hone::custom
