#include "kernels/core/verify/elements.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <iterator>
#include <mutex>
#include <thread>
#include <vector>

#include "base/status.h"

namespace hone::verify {
namespace {

constexpr int kPaletteBits = 12;
constexpr int64_t kPaletteSize = 1 << kPaletteBits;

// Depends on the position alone, so the data is the same for any number of threads.
uint64_t Scramble(uint64_t seed, uint64_t position) {
  uint64_t x = seed + position * 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 32)) * 0xD6E8FEB86659FD93;
  return (x ^ (x >> 32)) * 0xD6E8FEB86659FD93;
}

template <int kSize>
void Scatter(const Bytes& palette, uint64_t seed, Bytes& elements) {
  ParallelRanges(elements.size() / kSize, 1, [&](int64_t begin, int64_t end) {
    const std::byte* from = palette.data();
    std::byte* to = elements.data();
    for (int64_t i = begin; i < end; ++i) {
      const uint64_t pick = Scramble(seed, i) >> (64 - kPaletteBits);
      std::memcpy(to + i * kSize, from + pick * kSize, kSize);
    }
  });
}

// The value of every bit pattern of a type of one or two bytes.
const std::vector<float>& ValuesOf(DType dtype) {
  static std::array<std::once_flag, std::size(kDTypes)> made;
  static std::array<std::vector<float>, std::size(kDTypes)> tables;
  std::vector<float>& table = tables[static_cast<int>(dtype)];
  std::call_once(made[static_cast<int>(dtype)], [&] {
    for (uint32_t bits = 0; bits < 1U << (8 * SizeOf(dtype)); ++bits) {
      table.push_back(static_cast<float>(LoadElement(dtype, &bits, 0)));
    }
  });
  return table;
}

template <typename Bits>
void LookUp(const float* table, const std::byte* data, absl::Span<float> values) {
  for (size_t i = 0; i < values.size(); ++i) {
    Bits bits;
    std::memcpy(&bits, data + i * sizeof(bits), sizeof(bits));
    values[i] = table[bits];
  }
}

}  // namespace

void ParallelRanges(int64_t count, double cost, const std::function<void(int64_t, int64_t)>& work) {
  constexpr double kCostWorthAThread = 300e3;
  static const int64_t cores = std::clamp(std::thread::hardware_concurrency(), 1U, 16U);
  const auto worthwhile = static_cast<int64_t>(count * cost / kCostWorthAThread);
  const int64_t parts = std::max<int64_t>(1, std::min({worthwhile, count, cores}));
  std::vector<std::jthread> threads;
  for (int64_t part = 1; part < parts; ++part) {
    threads.emplace_back(work, count * part / parts, count * (part + 1) / parts);
  }
  work(0, count / parts);
}

Bytes DrawElements(DType dtype, int64_t count, std::mt19937_64& random,
                   const std::function<double()>& draw) {
  const int size = SizeOf(dtype);
  Bytes palette(kPaletteSize * size);
  for (int64_t i = 0; i < kPaletteSize; ++i) StoreElement(dtype, draw(), palette.data(), i);
  Bytes elements(count * size);
  (size == 4 ? Scatter<4> : size == 2 ? Scatter<2> : Scatter<1>)(palette, random(), elements);
  return elements;
}

Bytes UniformElements(const TensorSpec& tensor, int64_t count, double spread,
                      std::mt19937_64& random) {
  const auto [low, high] = tensor.Range(spread);
  std::uniform_real_distribution<double> uniform(low, high);
  return DrawElements(tensor.dtype, count, random, [&] { return uniform(random); });
}

void Decode(DType dtype, const std::byte* data, absl::Span<float> values) {
  if (dtype == DType::kF32) {
    std::copy_n(data, values.size() * sizeof(float), reinterpret_cast<std::byte*>(values.data()));
  } else if (SizeOf(dtype) == 4) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = LoadElement(dtype, data, i);
  } else if (SizeOf(dtype) == 2) {
    LookUp<uint16_t>(ValuesOf(dtype).data(), data, values);
  } else {
    LookUp<uint8_t>(ValuesOf(dtype).data(), data, values);
  }
}

absl::StatusOr<std::unique_ptr<Buffer>> UploadRepeated(Device& device, const Bytes& tile,
                                                       int64_t size) {
  HONE_ASSIGN_OR_RETURN(std::unique_ptr<Buffer> buffer, device.Allocate(size));
  if (size == 0) return buffer;
  int64_t filled = std::min<int64_t>(size, tile.size());
  HONE_RETURN_IF_ERROR(buffer->Write(0, absl::MakeConstSpan(tile).first(filled)));
  for (; filled < size; filled *= 2) {
    HONE_RETURN_IF_ERROR(buffer->CopyFrom(filled, *buffer, 0, std::min(filled, size - filled)));
  }
  return buffer;
}

absl::Status CheckRows(const Buffer& buffer, DType dtype, int64_t rows, int64_t row_length,
                       const RowCheck& check) {
  constexpr int64_t kReadBytes = 16 << 20;
  const int64_t row_bytes = row_length * SizeOf(dtype);
  const std::byte* const host = buffer.host_data();
  const int64_t step = host ? rows : std::clamp<int64_t>(kReadBytes / row_bytes, 1, rows);
  Bytes staging(host ? 0 : step * row_bytes);

  std::mutex mutex;
  absl::Status fault;
  for (int64_t first = 0; first < rows && fault.ok(); first += step) {
    const int64_t count = std::min(step, rows - first);
    if (!host) {
      HONE_RETURN_IF_ERROR(
          buffer.Read(first * row_bytes, absl::MakeSpan(staging).first(count * row_bytes)));
    }
    const std::byte* const data = host ? host : staging.data();
    ParallelRanges(count, row_length, [&](int64_t begin, int64_t end) {
      std::vector<float> values(row_length);
      for (int64_t row = begin; row < end; ++row) {
        Decode(dtype, data + row * row_bytes, absl::MakeSpan(values));
        if (absl::Status status = check(first + row, values); !status.ok()) {
          const std::lock_guard lock(mutex);
          fault.Update(status);
          return;
        }
      }
    });
  }
  return fault;
}

}  // namespace hone::verify
