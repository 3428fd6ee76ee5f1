// What the release made of each problem in golden/problems.tsv and golden/refused.tsv.

#include <gtest/gtest.h>

#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "db/records.h"
#include "kernels/core/catalog.h"
#include "kernels/core/problem_text.h"

namespace hone {
namespace {

using Row = std::vector<std::string>;

// The rows under the header. A cell of = repeats the one to its left, and ^ the one above.
std::vector<Row> ReadTable(const std::string& name) {
  std::ifstream file(HONE_GOLDEN "/" + name);
  std::vector<Row> rows;
  std::string line;
  for (std::getline(file, line); std::getline(file, line);) {
    Row row = absl::StrSplit(line, '\t');
    for (size_t i = 1; i < row.size(); ++i) {
      if (row[i] == "=") row[i] = row[i - 1];
      if (row[i] == "^") row[i] = rows.back().at(i);
    }
    rows.push_back(row);
  }
  return rows;
}

DeviceInfo Amd() {
  DeviceInfo device;
  device.id = "cpu";
  device.vendor = "AuthenticAMD";
  device.name = "EPYC";
  device.compute_units = 2;
  device.isa = "avx2";
  device.isas = {"avx2", "sse4", "scalar"};
  device.memory_bytes = device.max_buffer_bytes = int64_t{64} << 30;
  device.l1_bytes = 32 << 10;
  device.l2_bytes = 512 << 10;
  device.last_level_cache_bytes = 32 << 20;
  return device;
}

DeviceInfo Intel(int cores) {
  DeviceInfo device = Amd();
  device.vendor = "GenuineIntel";
  device.name = "Xeon";
  device.compute_units = cores;
  device.isa = "avx3";
  device.isas.insert(device.isas.begin(), "avx3");
  device.l2_bytes = 1 << 20;
  return device;
}

DeviceInfo PlainGpu() {
  DeviceInfo device;
  device.id = "opencl:0";
  device.backend = Backend::kOpenCl;
  device.is_gpu = true;
  device.compute_units = 16;
  device.memory_bytes = device.max_buffer_bytes = int64_t{64} << 30;
  device.last_level_cache_bytes = 2 << 20;
  device.max_work_group = 256;
  device.local_memory_bytes = 32 << 10;
  return device;
}

DeviceInfo H200() {
  DeviceInfo device = PlainGpu();
  device.vendor = "NVIDIA Corporation";
  device.name = "NVIDIA H200";
  device.compute_units = 132;
  device.isa = "sm_90";
  device.last_level_cache_bytes = 132 << 20;
  device.max_work_group = 1024;
  device.local_memory_bytes = 226 << 10;
  device.features = {"sub-groups", "ptx", "mma", "wgmma"};
  return device;
}

DeviceInfo Pocl() {
  DeviceInfo device = PlainGpu();
  device.is_gpu = false;
  device.driver = "Portable Computing Language 3.1";
  device.compute_units = 2;
  device.last_level_cache_bytes = 32 << 20;
  device.max_work_group = 1024;
  device.local_memory_bytes = 512 << 10;
  return device;
}

// The default config of the first released family, and then the other released families in order.
std::string Choices(const Problem& problem, const DeviceInfo& device) {
  auto families = FamiliesFor(problem, device);
  Config config = DefaultConfig(problem, device);
  EXPECT_EQ(config.family(), families.at(0)->name());
  std::erase_if(families,
                [](const Family* x) { return x->name() == "stream_mma" || x->name() == "tma"; });
  if (config.family() != families.at(0)->name()) config = Guesses(*families[0], problem, device)[0];
  std::string text = config.ToString();
  for (size_t i = 1; i < families.size(); ++i) absl::StrAppend(&text, " ", families[i]->name());
  return text;
}

void ExpectChoices(const std::string& op, const DeviceInfo& device, size_t column) {
  for (const Row& row : ReadTable("problems.tsv")) {
    if (!row[0].starts_with(op)) continue;
    EXPECT_EQ(Choices(ParseProblem(row[0]).value(), device), row.at(column))
        << row[0] << " on " << device.Model();
  }
}

TEST(ReleasedProblems, KeepTheirTextKeysAndIds) {
  const std::vector<Row> rows = ReadTable("problems.tsv");
  ASSERT_GE(rows.size(), 340);
  for (const Row& row : rows) {
    SCOPED_TRACE(row[0]);
    const auto problem = ParseProblem(row[0]);
    ASSERT_TRUE(problem.ok()) << problem.status();
    const auto& key = problem->key();
    EXPECT_EQ(FormatProblem(*problem), row.at(1));
    EXPECT_EQ(key.ToString(), row.at(2));
    EXPECT_EQ(ParseProblem(row.at(1)).value().key().ToString(), row.at(2));
    EXPECT_EQ((db::Key{Amd().Model(), key.kind, key.sizes}.Id()), row.at(3));
  }
}

TEST(ReleasedProblems, KeepTheirDefaults) {
  ExpectChoices("", Amd(), 4);
  ExpectChoices("softmax", Intel(2), 5);
  ExpectChoices("softmax", Intel(16), 6);
  ExpectChoices("", H200(), 7);
  ExpectChoices("", PlainGpu(), 8);
  ExpectChoices("", Pocl(), 9);
}

TEST(ReleasedProblems, KeepTheirMatmulDefaultsForAvx512) {
  ExpectChoices("matmul", Intel(2), 5);
  ExpectChoices("matmul", Intel(16), 6);
}

TEST(ReleasedProblems, HardwareModelsKeepTheirText) {
  EXPECT_EQ(Intel(16).Model(), "cpu|GenuineIntel|Xeon|16|avx3");
  EXPECT_EQ(H200().Model(), "opencl|NVIDIA Corporation|NVIDIA H200|132|sm_90");
}

TEST(ReleasedProblems, RefusalsKeepTheirMessages) {
  const std::vector<Row> rows = ReadTable("refused.tsv");
  ASSERT_GE(rows.size(), 50);
  for (const Row& row : rows) {
    const absl::Status status = ParseProblem(row[0]).status();
    // A list of choices may grow, so ... stands for it.
    const size_t length = row.at(1).ends_with("...") ? row[1].size() - 3 : std::string::npos;
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << row[0];
    EXPECT_EQ(std::string(status.message()).substr(0, length), row[1].substr(0, length)) << row[0];
  }
}

}  // namespace
}  // namespace hone
