// A program that was written against the released <hone/engine.h>.

#include <gtest/gtest.h>
#include <hone/engine.h>

#include <cstdlib>

namespace released_engine {

using namespace hone::engine;
using Floats = std::vector<float>;

TEST(ReleasedEngine, StatesProblems) {
  const SoftmaxOptions softmax = {.dtype = DType::kQasymm8,
                                  .axis = 0,
                                  .beta = 2,
                                  .log = true,
                                  .scale = 0.5,
                                  .zero_point = 3,
                                  .frac_bits = std::nullopt};
  const Problem quantized = Problem::Softmax({2, 3}, softmax).value();
  EXPECT_EQ(
      quantized.ToString(),
      "softmax --shape 2x3 --dtype qasymm8 --axis 0 --beta 2 --log --scale 0.5 --zero-point 3");
  const Quantization quantization = quantized.output_quantization().value();
  EXPECT_EQ(quantization.scale, 1.0 / 16);
  EXPECT_EQ(quantization.zero_point, 255);

  const MatmulOptions matmul = {.dtype = DType::kF32,
                                .bias_shape = Shape{8},
                                .alpha = 2,
                                .beta = 3,
                                .transpose_a = true,
                                .transpose_b = true,
                                .activation = "elu:2",
                                .input_3d = true,
                                .output_depth = 2,
                                .tf32 = true,
                                .constant_b = true};
  const Problem product = Problem::Matmul({2, 3, 5, 4}, {2, 8, 5}, matmul).value();
  EXPECT_EQ(
      product.ToString(),
      "matmul --a-shape 2x3x5x4 --b-shape 2x8x5 --bias-shape 8 --alpha 2 --beta 3 --transpose-a "
      "--transpose-b --activation elu:2 --input-3d --output-depth 2 --tf32 --constant-b");
  EXPECT_EQ(product.output_shape(), (Shape{2, 2, 6, 8}));
  EXPECT_EQ(product.output_bytes(), 768);

  const std::pair<std::string, DType> dtypes[] = {
      {"f32", DType::kF32},         {"f16", DType::kF16}, {"bf16", DType::kBf16},
      {"qasymm8", DType::kQasymm8}, {"qs8", DType::kQs8}, {"qasymm8_signed", DType::kQasymm8Signed},
      {"qs16", DType::kQs16}};
  for (const auto& [name, dtype] : dtypes) {
    EXPECT_EQ(Problem::Parse("softmax --shape 4 --dtype " + name).value().dtype(), dtype);
  }
  EXPECT_TRUE(absl::IsInvalidArgument(Problem::Matmul({3, 4}, {5, 4}).status()));
}

TEST(ReleasedEngine, NamesOrigins) {
  std::string names;
  for (const Origin origin : {Origin::kForced, Origin::kPinned, Origin::kTuned, Origin::kStale,
                              Origin::kNearest, Origin::kDefault}) {
    names += NameOf(origin) + std::string(" ");
  }
  EXPECT_EQ(names, "forced pinned tuned stale nearest default ");
}

TEST(ReleasedEngine, TunesAndRuns) {
  std::string folder = testing::TempDir() + "hone-XXXXXX";
  setenv("XDG_CACHE_HOME", mkdtemp(folder.data()), 1);
  SetWarningHandler([](const std::string& warning) { ADD_FAILURE() << warning; });
  {
    const Options options = {.cache = folder + "/cache.db",
                             .read_only = false,
                             .cpu_only = true,
                             .background_tuning = false,
                             .worker = {}};
    const Engine engine = Engine::Open(options).value();
    const Device cpu = engine.devices().at(0);
    EXPECT_EQ(cpu.id, "cpu");
    EXPECT_FALSE(cpu.is_gpu || cpu.name.empty() || cpu.driver.empty());

    const Problem layer =
        Problem::Matmul({1, 2}, {2, 2}, {.bias_shape = Shape{2}, .constant_b = true}).value();
    EXPECT_EQ(engine.Explain(layer).value().origin, Origin::kDefault);
    const TuneOptions budget = {.device = "cpu",
                                .effort = Effort::kRapid,
                                .trials = 1,
                                .seconds = 600,
                                .families = {"packed"},
                                .seed = 1,
                                .resume = true,
                                .cancelled = [] { return false; }};
    static_assert(Effort::kNormal != Effort::kExhaustive);
    const Tuned tuned = engine.Tune(layer, budget).value();
    EXPECT_EQ(tuned.device, "cpu");
    EXPECT_GE(tuned.trials, 1);
    EXPECT_TRUE(tuned.kernel_us > 0 && tuned.default_us > 0);

    const Floats a = {1, 2}, bias = {3, 0};
    const Tensor flat = engine.Upload(Floats{1, 2, 3, 4}, DType::kF32, {4}, "cpu").value();
    const Tensor b = flat.Reshaped({2, 2}).value();
    const std::vector<Operand> inputs = {a, b, {bias.data(), 8}};
    const Kept kept = engine.RunAndKeep(layer, inputs).value();
    EXPECT_EQ(kept.served.origin, Origin::kTuned);
    EXPECT_EQ(kept.served.config, tuned.config);
    EXPECT_EQ(kept.tensor.device(), "cpu");
    EXPECT_EQ(kept.tensor.dtype(), DType::kF32);
    EXPECT_EQ(kept.tensor.shape(), (Shape{1, 2}));
    Floats y(2);
    EXPECT_TRUE(kept.tensor.Download(Memory(y.data(), kept.tensor.bytes())).ok());
    EXPECT_EQ(y, (Floats{10, 10}));

    const Problem softmax = Problem::Softmax({2}).value();
    const RunOptions forced = {.device = "cpu", .config = "rows:threads=1", .tune_now = false};
    const Served served = engine.Run(softmax, {ConstMemory(Floats{7, 7})}, y, forced).value();
    EXPECT_EQ(served.device, "cpu");
    EXPECT_EQ(served.origin, Origin::kForced);
    EXPECT_GE(served.kernel_us, 0);
    EXPECT_NEAR(y[0], 0.5, 1e-6);
  }
  SetWarningHandler({});
  std::filesystem::remove_all(folder);
}

}  // namespace released_engine
