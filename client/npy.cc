#include "client/npy.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <numeric>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/words.h"
#include "client/files.h"

namespace hone::client {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr absl::string_view kMagic = "\x93NUMPY";
constexpr uint32_t kMaxHeaderBytes = 1 << 16;
constexpr size_t kMaxAxes = 64;  // as in NumPy
constexpr int64_t kMaxElements = int64_t{1} << 48;

struct TypeRow {
  absl::string_view code;
  absl::string_view name;
  int size;
};
// In the order of NpyType.
constexpr TypeRow kTypes[] = {{"f2", "float16", 2},  {"f4", "float32", 4}, {"f8", "float64", 8},
                              {"u1", "uint8", 1},    {"i1", "int8", 1},    {"i2", "int16", 2},
                              {"i4", "int32", 4},    {"i8", "int64", 8},   {"b1", "bool", 1},
                              {"V2", "bfloat16", 2}, {"u2", "uint16", 2},  {"u4", "uint32", 4},
                              {"u8", "uint64", 8}};

const TypeRow& RowOf(NpyType type) { return kTypes[static_cast<int>(type)]; }

absl::Status BadFile(absl::string_view name, const auto&... fault) {
  return InvalidArgument(name, " ", fault...);
}

// The header is a Python dictionary with three keys. This is the text from one key's value on, or
// empty if the key is missing.
absl::string_view ValueOf(absl::string_view dictionary, absl::string_view key) {
  const size_t colon = dictionary.find(':', dictionary.find(key));
  if (colon == absl::string_view::npos) return "";
  return absl::StripLeadingAsciiWhitespace(dictionary.substr(colon + 1));
}

std::optional<absl::string_view> Between(absl::string_view text, char open, char close) {
  const size_t end = text.find(close, 1);
  if (end == absl::string_view::npos || text.front() != open) return std::nullopt;
  return text.substr(1, end - 1);
}

absl::Status ParseDescr(absl::string_view value, absl::string_view name, NpyHeader& header) {
  std::optional<absl::string_view> descr = Between(value, '\'', '\'');
  if (!descr) descr = Between(value, '"', '"');
  if (!descr) {
    return BadFile(name, absl::StartsWith(value, "[") ? "holds records, not plain numbers"
                                                      : "has no dtype in its .npy header");
  }
  absl::string_view code = *descr;
  header.big_endian = absl::StartsWith(code, ">");
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  const TypeRow* row = std::ranges::find(kTypes, code, &TypeRow::code);
  if (row == std::end(kTypes)) {
    return BadFile(name, "has the dtype '", absl::CHexEscape(descr->substr(0, 20)),
                   "'; hone reads ", JoinNames(kTypes));
  }
  header.type = static_cast<NpyType>(row - kTypes);
  return absl::OkStatus();
}

absl::Status ParseSizes(absl::string_view value, absl::string_view name, NpyHeader& header) {
  const std::optional<absl::string_view> tuple = Between(value, '(', ')');
  if (!tuple) return BadFile(name, "has no shape in its .npy header");
  int64_t product = 1;
  for (absl::string_view word : absl::StrSplit(*tuple, ',', absl::SkipWhitespace())) {
    int64_t size = 0;
    // Python 2 ended its long integers with an L.
    if (!absl::SimpleAtoi(absl::StripSuffix(word, "L"), &size) || size < 0) {
      return BadFile(name, "has a broken shape in its .npy header");
    }
    if (header.shape.size() == kMaxAxes) return BadFile(name, "has a shape of over 64 axes");
    if (size > kMaxElements / product) return BadFile(name, "has a shape of over 2^48 elements");
    product *= std::max<int64_t>(size, 1);
    header.shape.push_back(size);
  }
  header.elements = std::ranges::count(header.shape, 0) > 0 ? 0 : product;
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadDictionary(std::istream& stream, absl::string_view name) {
  const std::string start = ReadUpTo(stream, kMagic.size() + 2);
  if (start.empty()) return BadFile(name, "is empty, not a .npy file");
  if (absl::StartsWith(start, "PK\3\4")) {
    return BadFile(name, "is a zip archive such as .npz; save one array with numpy.save");
  }
  if (start.size() < kMagic.size() + 2 || !absl::StartsWith(start, kMagic)) {
    return BadFile(name, "is not a .npy file; write one with numpy.save");
  }
  const int version = static_cast<uint8_t>(start[kMagic.size()]);
  if (version < 1 || version > 3) {
    return BadFile(name, "is .npy version ", version, "; hone reads 1 to 3");
  }
  uint32_t length = 0;
  stream.read(reinterpret_cast<char*>(&length), version == 1 ? 2 : 4);
  if (length > kMaxHeaderBytes) return BadFile(name, "has a .npy header of over 64 KiB");
  std::string dictionary = ReadUpTo(stream, length);
  if (!stream || dictionary.size() < length) return BadFile(name, "is cut short in its header");
  return dictionary;
}

// Walks the C-order indices like an odometer, keeping the matching Fortran offset.
std::string ToCOrder(const std::string& fortran, const std::vector<int64_t>& shape, int size) {
  std::vector<int64_t> strides(shape.size(), size);
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    strides[axis] = strides[axis - 1] * shape[axis - 1];
  }
  std::string result(fortran.size(), '\0');
  std::vector<int64_t> index(shape.size());
  int64_t from = 0;
  for (size_t to = 0; to < result.size(); to += size) {
    std::memcpy(&result[to], &fortran[from], size);
    for (size_t axis = shape.size(); axis-- > 0;) {
      from += strides[axis];
      if (++index[axis] < shape[axis]) break;
      from -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return result;
}

}  // namespace

absl::string_view NameOf(NpyType type) { return RowOf(type).name; }
int SizeOf(NpyType type) { return RowOf(type).size; }

absl::StatusOr<NpyHeader> ReadNpyHeader(std::istream& stream, absl::string_view name) {
  HONE_ASSIGN_OR_RETURN(const std::string dictionary, ReadDictionary(stream, name));
  NpyHeader header;
  HONE_RETURN_IF_ERROR(ParseDescr(ValueOf(dictionary, "descr"), name, header));
  HONE_RETURN_IF_ERROR(ParseSizes(ValueOf(dictionary, "shape"), name, header));
  const absl::string_view order = ValueOf(dictionary, "fortran_order");
  header.fortran_order = absl::StartsWith(order, "True");
  if (!header.fortran_order && !absl::StartsWith(order, "False")) {
    return BadFile(name, "has no fortran_order in its .npy header");
  }
  return header;
}

absl::StatusOr<NpyArray> ReadNpyPiece(std::istream& stream, const NpyHeader& header,
                                      absl::string_view name, int64_t done, int64_t count) {
  const int size = SizeOf(header.type);
  count = header.fortran_order ? header.elements - done : std::min(count, header.elements - done);
  std::string data = ReadUpTo(stream, count * size);
  if (std::ssize(data) < count * size) {
    return BadFile(name, "is cut short: its shape needs ", header.elements * size,
                   " bytes of data, and it holds ", done * size + data.size());
  }
  if (done + count == header.elements && ReadUpTo(stream, kMagic.size()) == kMagic) {
    return BadFile(name, "holds several arrays; save each to a file of its own");
  }
  if (header.big_endian) {
    for (auto at = data.begin(); at != data.end(); at += size) std::reverse(at, at + size);
  }
  if (header.fortran_order) data = ToCOrder(data, header.shape, size);
  return NpyArray{header.type, {count}, std::move(data)};
}

absl::StatusOr<NpyArray> ReadNpyData(std::istream& stream, const NpyHeader& header,
                                     absl::string_view name) {
  HONE_ASSIGN_OR_RETURN(NpyArray array, ReadNpyPiece(stream, header, name, 0, header.elements));
  array.shape = header.shape;
  return array;
}

absl::StatusOr<NpyArray> ReadNpy(const std::filesystem::path& path) {
  HONE_ASSIGN_OR_RETURN(std::ifstream file, OpenFile(path));
  HONE_ASSIGN_OR_RETURN(const NpyHeader header, ReadNpyHeader(file, path.string()));
  return ReadNpyData(file, header, path.string());
}

std::string NpyPreamble(NpyType type, const std::vector<int64_t>& shape) {
  const TypeRow& row = RowOf(type);
  std::string dictionary = absl::StrCat(
      "{'descr': '", row.size == 1 ? "|" : "<", row.code, "', 'fortran_order': False, 'shape': (",
      absl::StrJoin(shape, ", "), shape.size() == 1 ? "," : "", "), }");
  // The data starts at a multiple of 64 bytes.
  constexpr size_t kPreambleBytes = kMagic.size() + 4;
  dictionary.append(63 - (kPreambleBytes + dictionary.size()) % 64, ' ').push_back('\n');
  const char version_and_length[] = {1, 0, static_cast<char>(dictionary.size() & 0xFF),
                                     static_cast<char>(dictionary.size() >> 8)};
  return absl::StrCat(kMagic, absl::string_view(version_and_length, 4), dictionary);
}

absl::Status WriteNpy(const std::filesystem::path& path, const NpyArray& array) {
  const double bytes =
      std::accumulate(array.shape.begin(), array.shape.end(),
                      static_cast<double>(SizeOf(array.type)), std::multiplies<>());
  if (bytes != static_cast<double>(array.data.size())) {
    return InvalidArgument("cannot write ", path.string(), ": its shape takes ", bytes,
                           " bytes, and the array has ", array.data.size());
  }
  return WriteFile(path, {NpyPreamble(array.type, array.shape), array.data});
}

}  // namespace hone::client
