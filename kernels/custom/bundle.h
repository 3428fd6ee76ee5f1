// All that a caller sends of a kernel, in one piece of memory that workers can map.

#ifndef HONE_KERNELS_CUSTOM_BUNDLE_H_
#define HONE_KERNELS_CUSTOM_BUNDLE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/memory_file.h"
#include "kernels/core/dtype.h"

namespace hone::custom {

class Bundle {
 public:
  enum Kind {
    kLabel,       // what the kernel is called in a problem: a path, or a served kernel's name
    kSpecPath,    // the name of the kFile that is the T1 file
    kSourcePath,  // and of the one that is the source
    kFile,
    kArgument,  // the data of --arg
    kExpected,  // and of --expect
  };
  struct Piece {
    Kind kind = kFile;
    absl::string_view name;
    absl::string_view bytes;
    DType dtype = DType::kU8;
  };

  static absl::StatusOr<Bundle> Create(absl::Span<const Piece> pieces);

  // From another process's `file`. No kernel can change it there.
  static absl::StatusOr<Bundle> Map(Descriptor file);

  // They point into the bundle.
  const std::vector<Piece>& pieces() const { return pieces_; }
  const Piece* Find(Kind kind, absl::string_view name) const;

  // Of the first piece of that kind; empty if there is none.
  absl::string_view NameOf(Kind kind) const;

  const MemoryFile& file() const { return file_; }

 private:
  explicit Bundle(MemoryFile file);

  MemoryFile file_;
  std::vector<Piece> pieces_;
};

// 16 hexadecimal digits. Caches store it, so it never changes.
std::string HashOf(absl::Span<const absl::string_view> parts);

}  // namespace hone::custom

#endif  // HONE_KERNELS_CUSTOM_BUNDLE_H_
