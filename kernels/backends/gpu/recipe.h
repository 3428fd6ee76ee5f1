// Everything needed to run a config through OpenCL or CUDA, as plain data. A family writes a
// recipe; a device runs it, and `hone cache show --emit` writes it out.

#ifndef HONE_KERNELS_BACKENDS_GPU_RECIPE_H_
#define HONE_KERNELS_BACKENDS_GPU_RECIPE_H_

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/core/device.h"
#include "kernels/core/plan.h"
#include "kernels/core/problem.h"

namespace hone::gpu {

// Words of DeviceInfo::features.
inline constexpr char kSubGroups[] = "sub-groups";
inline constexpr char kOpenClC2[] = "opencl-c-2";  // sub-groups need kBuildOptions2
inline constexpr char kPtx[] = "ptx";              // inline PTX: shuffles and fences
inline constexpr char kMma[] = "mma";              // also cp.async, ldmatrix and mma.sync
inline constexpr char kWgmma[] = "wgmma";          // also Hopper's warpgroup instructions

inline constexpr char kBuildOptions[] = "-cl-std=CL1.2 -w";
inline constexpr char kBuildOptions2[] = "-cl-std=CL2.0 -cl-uniform-work-group-size -w";

// Scratch for sums and statistics stays under this, whatever the problem.
inline constexpr int64_t kMaxPartialBytes = 32 << 20;

// A buffer that a kernel is given: one of the problem's, or scratch.
struct Memory {
  enum class Role {
    kInput,
    kOutput,
    kPackedA,  // a copy of an input, in another layout
    kPackedB,  // the same, and the one that Plan::Prepare may make
    kPartials,
    kZeroed,  // all zero before a call, and left so by it
    kTensorMaps,
  };
  using enum Role;

  constexpr Memory(Role role, size_t index = 0)  // NOLINT(google-explicit-constructor)
      : role(role), index(index) {}
  auto operator<=>(const Memory&) const = default;

  Role role;
  size_t index;  // among the problem's inputs or outputs
};

// Local memory of this many bytes, as an argument of an OpenCL kernel.
struct Local {
  int64_t bytes = 0;
};

// A tensor as Hopper's copy engine sees it, innermost dimension first. Its elements are bytes.
struct TensorMap {
  static constexpr int64_t kBytes = 128;  // of the engine's own form of it

  Memory memory;
  std::array<int64_t, 4> sizes;
  std::array<int64_t, 4> strides;  // 1, and then multiples of 16
  std::array<int64_t, 4> box;      // what one copy moves; at most 256 each way
  bool swizzled = true;            // in local memory; a box's rows are then 32, 64 or 128 bytes
  int64_t offset = 0;
};

struct Argument {
  std::string name;
  // The array is a struct of longs, passed by value, as Bytes are. Memory that the call lacks is a
  // null pointer. Only CUDA takes tensor maps, and a launch has one set at most.
  std::variant<Memory, int32_t, int64_t, float, std::vector<int64_t>, Bytes, Local,
               std::vector<TensorMap>>
      value;
};

// A variable of a CUDA program, which gets a copy of some memory before the first launch.
struct Symbol {
  std::string name;
  Memory memory;
  int64_t bytes = 0;
  bool optional = false;  // the program may lack it
};

struct Launch {
  std::string kernel;
  std::vector<Argument> arguments;
  int64_t groups = 1;
  int64_t group_size = 1;
  // If not empty, it writes kPackedB from the constant inputs alone, and this with its numeric
  // arguments decides every byte.
  std::string constant_layout;
  int64_t pool_bytes = 0;  // of its LOCAL_POOL
  bool overlaps = false;   // it has AWAIT_EARLIER, so it may start early
  std::array<int64_t, 2> groups_yz = {1, 1}, group_size_yz = {1, 1};

  bool constant() const { return !constant_layout.empty(); }
};

struct Recipe {
  Recipe() = default;
  // Starts the source with element.cl, set up for that dtype. Kernels form the index of a tile's
  // whole overhang before they test it; `reach` is the largest that any may form.
  Recipe(DType dtype, const DeviceInfo& device, double reach);

  Recipe& Define(absl::string_view name, const absl::AlphaNum& value);
  Recipe& Append(absl::string_view text);
  std::string Source() const;

  // Sizes the LOCAL_POOL of the launches of that kernel, which are all there by now.
  Recipe& Pool(absl::string_view kernel, int64_t bytes);

  // What its constant launch makes.
  Plan::Preparation Preparation() const;

  // An argument of the kernels' type Index.
  Argument Index(std::string name, int64_t value) const;

  bool wide_index = false;
  std::string build_options = kBuildOptions;
  std::string definitions;
  std::string body;
  std::map<Memory, int64_t> scratch_bytes;
  std::vector<Launch> launches;

  // A user's program is in the back end's own language, and is built as it stands. It has one
  // launch, whose kernel may be any C++ name in CUDA. Its build options are one on each line.
  bool is_users = false;
  std::vector<Symbol> symbols;
};

// `device` must be an OpenCL or a CUDA device. The plan goes on working when the device gets a new
// context.
absl::StatusOr<std::unique_ptr<Plan>> MakeRecipePlan(Recipe recipe, Device& device);

// More than any tile reaches past an edge of its operand.
inline constexpr double kOverhang = 1024;

// Replacements to make in the program's binary, which is then built again; usually none. NVIDIA's
// OpenCL compiler cannot target sm_90a, so a source comments out the instructions that need it with
// "//90a ", and these edits restore them in the PTX text.
std::vector<std::pair<std::string, std::string>> BinaryEdits(absl::string_view source);

}  // namespace hone::gpu

#endif  // HONE_KERNELS_BACKENDS_GPU_RECIPE_H_
