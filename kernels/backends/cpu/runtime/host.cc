// What Linux says about the processor and about this process's share of it.

#include <sched.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "hwy/highway.h"
#include "kernels/backends/cpu/amx.h"
#include "kernels/backends/cpu/isa.h"
#include "kernels/backends/cpu/runtime/cpu_device.h"
#include "kernels/core/shape.h"

#if HWY_ARCH_X86
#include <cpuid.h>
#endif

namespace hone::cpu {
namespace {

using std::filesystem::path;

// The number that a file has at `position`; 0 if it is missing or says "max".
int64_t NumberIn(const path& file, int position = 0) {
  std::ifstream stream(file);
  int64_t number = 0;
  for (int i = 0; i <= position; ++i) {
    if (!(stream >> number)) return 0;
  }
  return number;
}

// The folders of this process's cgroup and of its ancestors, whose limits all apply.
std::vector<path> CgroupFolders(const path& root, absl::string_view controller) {
  std::vector<path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(fields[1], ',');
    const bool unified = fields[1].empty();
    if (!unified && std::ranges::count(controllers, controller) == 0) continue;
    folders.push_back(root / "sys/fs/cgroup" / fields[1]);
    for (const path& step : path(fields[2]).relative_path()) {
      folders.push_back(folders.back() / step);
    }
  }
  return folders;
}

int UsableThreads(const path& root) {
  std::array<cpu_set_t, 8> mask = {};  // one set holds only 1024 processors
  sched_getaffinity(0, sizeof(mask), mask.data());
  int64_t threads = std::max(1, CPU_COUNT_S(sizeof(mask), mask.data()));
  const auto limit = [&](int64_t quota, int64_t period) {
    if (quota > 0 && period > 0) threads = std::min(threads, CeilDiv(quota, period));
  };
  for (const path& folder : CgroupFolders(root, "cpu")) {
    limit(NumberIn(folder / "cpu.max"), NumberIn(folder / "cpu.max", 1));
    limit(NumberIn(folder / "cpu.cfs_quota_us"), NumberIn(folder / "cpu.cfs_period_us"));
  }
  return static_cast<int>(threads);
}

int64_t UsableMemory(const path& root) {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const path& folder : CgroupFolders(root, "memory")) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      if (const int64_t limit = NumberIn(folder / file); limit > 0) bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

void ReadCaches(const path& root, DeviceInfo& info) {
  std::map<int64_t, int64_t> bytes_by_level;
  for (int index = 0;; ++index) {
    const path folder = root / absl::StrCat("sys/devices/system/cpu/cpu0/cache/index", index);
    std::string type;
    if (!(std::ifstream(folder / "type") >> type)) break;
    const int64_t kibibytes = NumberIn(folder / "size");
    if (type != "Instruction" && kibibytes > 0) {
      bytes_by_level[NumberIn(folder / "level")] = kibibytes << 10;
    }
  }
  info.l1_bytes = bytes_by_level.try_emplace(1, 32 << 10).first->second;
  info.l2_bytes = bytes_by_level.try_emplace(2, 512 << 10).first->second;
  info.last_level_cache_bytes = bytes_by_level.rbegin()->second;
}

void ReadModel(const path& root, DeviceInfo& info) {
  std::map<std::string, std::string> fields;
  std::ifstream file(root / "proc/cpuinfo");
  for (std::string line; std::getline(file, line) && !line.empty();) {
    const std::pair<absl::string_view, absl::string_view> field =
        absl::StrSplit(line, absl::MaxSplits(':', 1));
    fields.emplace(absl::StripAsciiWhitespace(field.first),
                   absl::StripAsciiWhitespace(field.second));
  }
  // Arm kernels give numbers where x86 ones give names.
  info.vendor = fields.contains("vendor_id") ? fields["vendor_id"] : fields["CPU implementer"];
  info.name = fields.contains("CPU part") ? "Arm part " + fields["CPU part"] : fields["model name"];
  // Clouds give processors of many generations one name.
  info.generation = absl::StrCat(
      fields.contains("CPU part") ? "variant " + fields["CPU variant"]
                                  : "family " + fields["cpu family"] + " model " + fields["model"],
      " cache ", info.l1_bytes >> 10, "K/", info.l2_bytes >> 10, "K/",
      info.last_level_cache_bytes >> 10, "K");
}

#if HWY_ARCH_X86
// Linux lets a process use AMX's registers only once it has asked for them.
bool ObtainAmx() {
  constexpr unsigned int kBf16TilesAndBytes = 1 << 22 | 1 << 24 | 1 << 25;
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  unsigned int leaf[4] = {};
  __get_cpuid_count(7, 0, &leaf[0], &leaf[1], &leaf[2], &leaf[3]);
  return (leaf[3] & kBf16TilesAndBytes) == kBf16TilesAndBytes &&
         __builtin_cpu_supports("avx512bf16") &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}
#endif

// Instructions that multiply bytes and add them in fours.
void ReadDotProducts(DeviceInfo& info) {
  const auto add = [&](bool present, const char* name) {
    if (present) info.features.insert(name);
  };
#if HWY_ARCH_X86
  unsigned int leaf[4] = {};
  __get_cpuid_count(7, 1, &leaf[0], &leaf[1], &leaf[2], &leaf[3]);
  add(__builtin_cpu_supports("avx2") && (leaf[0] & bit_AVXVNNI) != 0, "avx_vnni");
  add(__builtin_cpu_supports("avx512vnni"), "avx3_vnni");
  static const bool has_amx = ObtainAmx();
  add(has_amx, kAmx);
#elif HWY_ARCH_ARM_A64
  add((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0, "neon_dot");
  add((getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0, "neon_i8mm");
#endif
}

}  // namespace

DeviceInfo DescribeHost(const path& root) {
  DeviceInfo info;
  info.id = "cpu";
  info.driver = absl::StrCat("Highway ", HWY_MAJOR, ".", HWY_MINOR, ".", HWY_PATCH);
  info.compute_units = UsableThreads(root);
  info.isas = UsableIsas();
  info.isa = info.isas.front();
  info.memory_bytes = info.max_buffer_bytes = UsableMemory(root);
  ReadCaches(root, info);
  ReadModel(root, info);
  ReadDotProducts(info);
  return info;
}

}  // namespace hone::cpu
