// Runs `qmma` on any OpenCL device, with NVIDIA's instructions written out as the PTX manual
// defines them. That checks its layouts and arithmetic, but not how it waits for its copies.

#include <gtest/gtest.h>

#include "absl/strings/str_replace.h"
#include "kernels/backends/gpu/recipe_family.h"
#include "kernels/core/catalog.h"
#include "kernels/core/verify/verifier.h"
#include "kernels/matmul/quantized/gpu/decode_ptx.cl.inc"
#include "kernels/matmul/quantized/gpu/qmma_ptx.cl.inc"
#include "tests/kernels/gpu/test_device.h"
#include "tests/kernels/harness.h"

namespace hone::gpu {
namespace {

// Lanes meet in the end of the pool.
constexpr int64_t kExchangeBytes = 256 * 6 * 4;

constexpr char kStandIns[] = R"(
INLINE void copy_async(__local uchar* to, __global const void* from, const bool real) {
  *(__local uint4*)to = real ? *(__global const uint4*)from : 0;
}
#define COMMIT_COPIES()
#define AWAIT_COPIES(pending)

INLINE uint pick_bytes(const uint low, const uint high, const uint choice) {
  uint picked = 0;
  for (int i = 0; i < 4; ++i)
    picked |= (upsample(high, low) >> 8 * (choice >> 4 * i & 7) & 255) << 8 * i;
  return picked;
}

INLINE uint and_or(const uint bits, const uint mask, const uint set) { return bits & mask | set; }

#ifdef LOWEST_CODE
int dot_words(const uint a, const uint b) {
  const int4 products = convert_int4(as_char4(a)) *
                        (LOWEST_CODE ? convert_int4(as_char4(b)) : convert_int4(as_uchar4(b)));
  return products.x + products.y + products.z + products.w;
}
#else
float dot_words(const uint a, const uint b) {
  return unpack(&a, 0) * unpack(&b, 0) + unpack(&a, 1) * unpack(&b, 1);
}
uint fma_pair(const uint a, const uint b, const uint c) {
  float pair[2];
  for (int i = 0; i < 2; ++i) pair[i] = fma(unpack(&a, i), unpack(&b, i), unpack(&c, i));
  return pack_word(pair);
}
#endif

// Sum e of a lane is at row lane / 4 + e / 2 * 8 and column lane % 4 * 2 + e % 2. The lanes whose
// lane / 4 is that row, or that column, share it along K in the same way.
#define MULTIPLY(sums, upper, lower, x)                                                           \
  {                                                                                               \
    __local uint* warp = (__local uint*)(ring + POOL_BYTES - 6144) + id / 32 * 32 * 6;            \
    const uint mine[6] = {(upper)[0], (upper)[1], (lower)[0], (lower)[1], (x)[0], (x)[1]};        \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                 \
    for (int e = 0; e < 6; ++e) warp[id % 32 * 6 + e] = mine[e];                                  \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                 \
    for (int e = 0; e < 32; ++e) {                                                                \
      (sums)[e % 4] += dot_words(warp[(line * 4 + e / 8) * 6 + (e & 2) + e / 4 % 2],              \
                                 warp[((quarter * 2 + e % 2) * 4 + e / 8) * 6 + 4 + e / 4 % 2]);  \
    }                                                                                             \
  }
)";

void CheckWrittenOut(absl::string_view words, absl::string_view settings) {
  Device& device = TestDevice();
  if (device.info().is_gpu) GTEST_SKIP() << "a GPU runs the family itself";
  const Problem problem = testing::MakeProblem(absl::StrCat("matmul --shape ", words));
  const Config config =
      ResolveConfig(absl::StrCat("qmma:sum=kernel,", settings), problem, Hopper()).value();
  Recipe recipe = static_cast<const RecipeFamily&>(testing::FamilyNamed("qmma"))
                      .RecipeFor(problem, config, device.info());
  ASSERT_EQ(
      absl::StrReplaceAll({{kDecodePtxSource, kStandIns}, {kQmmaPtxSource, ""}}, &recipe.body), 2);
  const auto launch = std::ranges::find(recipe.launches, "matmul", &Launch::kernel);
  recipe.definitions += "#undef POOL_BYTES\n";
  recipe.Pool("matmul", launch->pool_bytes + kExchangeBytes);
  const auto plan = MakeRecipePlan(recipe, device);
  ASSERT_EQ(plan.status(), absl::OkStatus());
  EXPECT_EQ(Verifier::Create(problem, device, 1).value()->Check(**plan).status(), absl::OkStatus())
      << words << " " << config.ToString();
}

TEST(WrittenOutMma, UnpacksNibbles) {
  CheckWrittenOut("5x70x208 --dtype bf16 --b-bits 4 --b-group 16 --b-zeros-shape 13x70",
                  "bm=8,wn=32,warps_n=2,warps_k=2,bk=64,stages=3,split=1");
}

TEST(FullWrittenOutMma, RunsEveryForm) {
  CheckWrittenOut("19x130x528 --dtype f16 --b-bits 4 --b-group 256 --bias-shape 130",
                  "bm=16,wn=64,warps_n=1,warps_k=2,bk=64,stages=2,split=2");
  CheckWrittenOut("9x70x304 --dtype bf16 --b-group 32 --b-dtype u8 --b-zeros-shape 10x70",
                  "bm=8,wn=32,warps_n=2,warps_k=1,bk=64,stages=4,split=1");
  CheckWrittenOut("3x33x144 --dtype f16 --b-bits 8 --transpose-b",
                  "bm=8,wn=32,warps_n=1,warps_k=4,bk=128,stages=2,split=1");
  CheckWrittenOut("11x70x400 --dtype qasymm8 --zero-point 201 --b-zeros-shape 70",
                  "bm=8,wn=32,warps_n=2,warps_k=2,bk=128,stages=3,split=1");
  CheckWrittenOut("11x64x144 --dtype qasymm8_signed --out-scale 0.5",
                  "bm=8,wn=32,warps_n=2,warps_k=1,bk=128,stages=2,split=1");
  CheckWrittenOut("7x40x272 --dtype qasymm8_signed --zero-point -9 --b-bits 4",
                  "bm=8,wn=32,warps_n=1,warps_k=2,bk=128,stages=2,split=1");
}

}  // namespace
}  // namespace hone::gpu
