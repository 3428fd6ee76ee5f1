// NumPy's .npy files: versions 1 to 3, C or Fortran order, either byte order.

#ifndef HONE_CLIENT_NPY_H_
#define HONE_CLIENT_NPY_H_

#include <cstdint>
#include <filesystem>
#include <istream>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace hone::client {

enum class NpyType {
  kFloat16,
  kFloat32,
  kFloat64,
  kUint8,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kBool,
  kBfloat16,  // any two bytes to NumPy, and what the package ml_dtypes saves its bfloat16 as
  kUint16,
  kUint32,
  kUint64,
};

// NumPy's name, such as "float32".
absl::string_view NameOf(NpyType type);
int SizeOf(NpyType type);

// Dense, in C order and little-endian.
struct NpyArray {
  bool operator==(const NpyArray&) const = default;

  NpyType type = NpyType::kFloat32;
  std::vector<int64_t> shape;
  std::string data;
};

// What a file says of the data that follows.
struct NpyHeader {
  NpyType type = NpyType::kFloat32;
  std::vector<int64_t> shape;
  int64_t elements = 0;
  bool fortran_order = false;
  bool big_endian = false;
};

// The two steps of reading, for a caller that may not need the data. A broken file, or one of a
// type not listed above, gives INVALID_ARGUMENT with a message that starts with `name`.
absl::StatusOr<NpyHeader> ReadNpyHeader(std::istream& stream, absl::string_view name);
absl::StatusOr<NpyArray> ReadNpyData(std::istream& stream, const NpyHeader& header,
                                     absl::string_view name);

// The second step a piece at a time: the `count` elements that follow the `done` already read, as
// a vector. A file in Fortran order gives them all at once.
absl::StatusOr<NpyArray> ReadNpyPiece(std::istream& stream, const NpyHeader& header,
                                      absl::string_view name, int64_t done, int64_t count);

absl::StatusOr<NpyArray> ReadNpy(const std::filesystem::path& path);

// Writes a version 1 file, or leaves what was there untouched.
absl::Status WriteNpy(const std::filesystem::path& path, const NpyArray& array);

// What comes before the data in such a file.
std::string NpyPreamble(NpyType type, const std::vector<int64_t>& shape);

}  // namespace hone::client

#endif  // HONE_CLIENT_NPY_H_
